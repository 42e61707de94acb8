// The review page: a queue of proposals, the user's facts, and what was refused.

import { call } from "../shared/api.js";
import { button, byId, el } from "../shared/dom.js";
import { complain, tell } from "../shared/notice.js";
import { who } from "../shared/who.js";
import { factRow } from "./fact.js";
import { onCardKey } from "./keys.js";
import { refusedRow, waitingCard } from "./proposal.js";

const OUTCOMES = {
  PROPOSAL_STATUS_APPROVED: "Approved",
  PROPOSAL_STATUS_REJECTED: "Rejected",
  PROPOSAL_STATUS_DISMISSED: "Dismissed",
  PROPOSAL_STATUS_PENDING: "Reopened",
  PROPOSAL_STATUS_STALE: "The fact has changed, so decide again",
};
const waiting = byId("waiting");
let busy = false;

// One page of items, and a button that puts the next page in its own place.
async function proposalItems(status, draw, page_token = "") {
  const page = await call("proposals", { status, all_users: byId("everyone").checked, page_token });
  const showMore = async () =>
    more.replaceWith(...(await proposalItems(status, draw, page.next_page_token)));
  const more = el("li", {}, button("Show more", () => showMore().catch(complain)));
  const items = page.proposals.map((proposal) => draw(proposal, decide));
  return page.next_page_token ? [...items, more] : items;
}

async function drawProposals(list, statuses, draw) {
  const pages = await Promise.all(statuses.map((status) => proposalItems(status, draw)));
  list.replaceChildren(...pages.flat());
}

async function drawFacts() {
  byId("facts").replaceChildren(...(await call("facts")).map((fact) => factRow(fact, forget)));
}

// One decision can make other proposals stale, so everything is read again.
const refresh = () => Promise.all([
  drawProposals(waiting, ["stale", "pending"], waitingCard),
  drawProposals(byId("refused"), ["rejected", "dismissed"], refusedRow),
  drawFacts(),
]).catch(complain);

async function decide({ id, scope }, decision, options = {}) {
  if (busy) return;
  busy = true;
  const place = [...waiting.children].findIndex((card) => card.contains(document.activeElement));
  try {
    const verdict = { id, decision, user: scope?.user ?? "", reviewer: who.user, ...options };
    const proposal = await call("resolve", verdict);
    const refused = decision === "reject" || decision === "dismiss";
    const undo = refused && button("Undo", () => decide(proposal, "reopen"));
    tell(`${OUTCOMES[proposal.status]}: ${proposal.name}`, undo);
  } catch (error) {
    complain(error);
    // Unless someone else has decided it, the card stays, with the value that was typed.
    if (error.status !== 404 && error.status !== 409) return (busy = false);
  }
  await refresh();
  if (place >= 0) (waiting.children[place] ?? waiting.lastElementChild)?.focus();
  busy = false;
}

async function forget({ id, name }) {
  await call("forget", { id }).then(() => tell(`Forgotten: ${name}`), complain);
  await refresh();
}

waiting.onkeydown = onCardKey;
byId("everyone").onchange = refresh;
await refresh();
waiting.firstElementChild?.focus();
