// Single-key shortcuts. They act on the card that has the focus, and never while typing.

const STEPS = { J: "nextElementSibling", K: "previousElementSibling" };

export function onCardKey(event) {
  const card = event.target.closest(".card");
  if (!card || event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toUpperCase();
  const action = [...card.querySelectorAll("button")].find((b) => b.ariaKeyShortcuts === key);
  if (!action && !STEPS[key]) return;
  event.preventDefault();
  if (!action) card[STEPS[key]]?.focus();
  // A key that is held down must not decide the whole queue.
  else if (!event.repeat) action.click();
}
