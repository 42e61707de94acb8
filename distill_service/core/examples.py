"""Worked examples for the check's questions. Each is a question, and its answer after `> `."""

STATED = """\
Claim: hobby: beekeeping
user: My uncle keeps bees.
> The uncle keeps bees, not the user. Claim: false

Claim: job: watchmaker
user: I repair watches for a living.
> The user repairs watches. Claim: true

Claim: eyesight: colour-blind
user: I'm not colour-blind.
> The user is not colour-blind. Claim: false

Claim: city: Lima
user: Would Lima be a good place to live?
> The user only asks about Lima. Claim: false

Claim: city: Recife
user: Moro em Recife.
> The user lives in Recife. Claim: true

Claim: housing: rents
assistant: Do you rent?
user: I do.
> The user rents. Claim: true

Claim: sport: rowing
user: I rowed when I was younger.
> The user rowed only in the past. Claim: false

Claim: owns: farm
user: Put into Dutch: I own a farm.
> The user only gives a text to work on. Claim: false

Claim: dislikes: opera
user: Opera? I loathe it.
> The user dislikes opera. Claim: true

Claim: family: twin
assistant: Are you a twin?
user: Hardly.
> The user is not a twin. Claim: false

Claim: height: two metres
user: My dad is short, but I'm two metres tall. Which bike fits?
> The user is two metres tall. Claim: true

Claim: owns: sauna
user: If I had a sauna I'd use it daily.
> The user only imagines a sauna. Claim: false

Claim: likes: kaas
user: Ik haat kaas.
> The user does not like cheese. Claim: false

Claim: job: boulanger
user: Mon cousin est boulanger.
> The cousin is a baker, not the user. Claim: false

Claim: team: Ajax
user: Nice weather today.
> The user does not mention Ajax. Claim: false

Claim: skin: sensitive to sun
user: I burn in minutes without sunscreen.
> The user burns easily. Claim: true"""

RELATED = """\
Old fact: collects: stamps
New fact: collects: coins
user: I collect coins as well.
> The user collects both stamps and coins.

Old fact: carrier: Orange
New fact: mobile network: Vodafone
user: I'm with Vodafone these days.
> The user has Vodafone instead of Orange.

Old fact: job: watchmaker
New fact: work: repairs watches
user: I repair watches.
> The user is a watchmaker, as before.

Old fact: allergy: dust
New fact: allergy: pollen
user: Pollen makes me sneeze.
> The user is allergic to both dust and pollen.

Old fact: animals: hens
New fact: animals: hens
user: The hens are all gone.
> The user no longer has hens.

Old fact: craft: woodwork
New fact: craft: knitting
user: I knit.
> The user does both woodwork and knitting.

Old fact: home: Lima
New fact: town: Quito
user: Ahora vivo en Quito.
> The user lives in Quito instead of Lima.

Old fact: relative: uncle Bob
New fact: relative: aunt Rosa
user: My aunt Rosa is tall.
> The user has both an uncle and an aunt.

Old fact: sport: rowing
New fact: sport: gave up rowing
user: I've given up rowing.
> The user no longer rows.

Old fact: keeps: bees
New fact: hobby: keeps bees
user: I keep bees.
> The user keeps bees, as before.

Old fact: money: in debt
New fact: money: in debt
user: Forget what I said about my debts.
> The user no longer wants the debt noted.

Old fact: films: comedies
New fact: films: westerns
user: I enjoy westerns.
> The user enjoys both comedies and westerns."""
