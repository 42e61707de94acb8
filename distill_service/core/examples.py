"""Worked examples for the check's questions. Each is a question, and its answer after `> `."""

STATED = """\
Claim: hobby: beekeeping
user: My uncle keeps bees.
> The user's uncle keeps bees. Claim: false

Claim: job: watchmaker
user: Any tips? I repair watches for a living.
> The user repairs watches. Claim: true

Claim: eyesight: colour-blind
user: I'm not colour-blind.
> The user is not colour-blind. Claim: false

Claim: city: Lima
user: What is there to see in Lima?
> The user only asks about Lima. Claim: false

Claim: job: carteiro
user: Sou carteiro em Recife.
> The user is a postman. Claim: true

Claim: sport: rowing
user: I rowed when I was younger.
> The user rowed only in the past. Claim: false

Claim: television: has none
user: I don't own a television.
> The user has no television. Claim: true

Claim: owns: farm
user: Put into Dutch: I own a farm.
> The user only gives a text to work on. Claim: false

Claim: housing: rents
assistant: Do you rent?
user: I do.
> The user rents. Claim: true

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

Claim: dislikes: opera
user: Opera? I loathe it.
> The user dislikes opera. Claim: true

Claim: likes: kaas
user: Ik haat kaas.
> The user hates cheese. Claim: false

Claim: money: in debt
user: I'm in debt, but keep that out of your notes.
> The user wants this forgotten. Claim: false

Claim: pet: perroquet
user: Le perroquet de mon cousin parle.
> The user's cousin has a parrot. Claim: false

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
> The user collects both stamps and coins. Action: add

Old fact: carrier: Orange
New fact: mobile network: Vodafone
user: I've switched to Vodafone.
> The user has Vodafone instead of Orange. Action: replace

Old fact: job: watchmaker
New fact: work: repairs watches
user: I repair watches.
> Repairing watches is what a watchmaker does, so nothing is new. Action: skip

Old fact: reacts to: dust
New fact: reacts to: pollen
user: Pollen makes me sneeze.
> The user reacts to both dust and pollen. Action: add

Old fact: animals: hens
New fact: animals: hens
user: The hens are all gone.
> The user no longer has hens. Action: delete

Old fact: height: 180 cm
New fact: team: Ajax
user: I support Ajax.
> The user is both 180 cm tall and an Ajax fan. Action: add

Old fact: weight: 76 kg
New fact: weight: 70 kg
user: Ahora peso 70 kg.
> The user weighs 70 kg instead of 76 kg. Action: replace

Old fact: relative: uncle Bob
New fact: relative: aunt Rosa
user: My aunt Rosa is tall.
> The user has both an uncle and an aunt. Action: add

Old fact: sport: rowing
New fact: sport: stopped rowing
user: I stopped rowing.
> The user no longer rows. Action: delete

Old fact: keeps: bees
New fact: hobby: keeps bees
user: I keep bees.
> The user still keeps bees, so nothing is new. Action: skip

Old fact: films: comedies
New fact: films: westerns
user: I enjoy westerns.
> The user enjoys both comedies and westerns. Action: add

Old fact: money: in debt
New fact: money: in debt
user: Forget what I said about my debts.
> The user wants the debt forgotten. Action: delete

Old fact: craft: woodwork
New fact: craft: knitting
user: I knit.
> The user does both woodwork and knitting. Action: add"""
