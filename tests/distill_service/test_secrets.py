import pytest

from pleat.client import PleatError
from tests.distill_service.answers import answer
from tests.support.chats import assistant, user

KEY = "sk-" + "proj-Zq81mVt0Lw4Yh7Nc2Rb9Xe5Ka3Jd6Uf8Gs1Pi0Oo"
PEM = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7"
STATED = {
    KEY: f"my key is {KEY}",
    "4111 1111 1111 1111": "pay with 4111 1111 1111 1111",
    PEM: f"use -----BEGIN PRIVATE KEY-----\n{PEM}\n-----END PRIVATE KEY-----",
    "Tr0ub4dor&3": "my password is Tr0ub4dor&3",
}


async def test_a_secret_reaches_no_prompt_evidence_file_or_log(spawn, model_server, tmp_path):
    model = model_server.model("u")
    pleat = await spawn("distill", models={"utility_model": model_server.settings("u")})
    for number, (secret, said) in enumerate(STATED.items()):
        model.script(answer(("city", "Oslo", 0), ("login", secret, 0)))
        chat = [user(f"I live in Oslo and {said}"), assistant(f"You said {secret}")]
        response = await pleat.client.using(user=str(number)).propose(chat)

        assert ([p.value for p in response.proposals], response.withheld.secret) == (["Oslo"], 1)
        stored = b"".join(path.read_bytes() for path in tmp_path.glob("pleat.db*"))
        assert b"Oslo" in stored and secret.encode() not in stored
        assert secret not in model.calls[-1].text + str(response) + pleat.log.read_text()
    assert "Oslo" not in pleat.log.read_text() + await pleat.metrics()


async def test_the_answer_to_a_question_for_a_password_is_one(ledger):
    chat = [user("Log me in."), assistant("What is your password?"), user("hunter22")]
    assert (await ledger.propose(chat, ("word", "hunter22", 2))).withheld.secret == 1
    assert "hunter22" not in ledger.model.calls[0].text


async def test_talk_of_a_password_and_booking_codes_are_untouched(ledger):
    said = "I forgot my password for booking ZFA04Y, order 112-4471902-5530618."
    (proposal,) = (await ledger.propose([user(said)], ("booking", "ZFA04Y", 0))).proposals
    assert proposal.evidence[0].quote == said
    assert said in ledger.model.calls[0].text


async def test_distill_redacts_its_callers_prompt(ledger):
    ledger.model.script("[]")
    await ledger.client.distill(f"Read this: {KEY}", 1)
    assert KEY not in ledger.model.calls[0].text


async def test_a_reviewer_cannot_store_one(ledger):
    proposal = await ledger.pending("size", "M")
    with pytest.raises(PleatError, match="edited_value"):
        await ledger.decide(proposal, edited_value=KEY)
    assert KEY not in (await ledger.decide(proposal, note=f"Checked with {KEY}")).note
