// Marks the words of a proposed value in the sentence that supports it.

import { el } from "../shared/dom.js";

// The browser's own word breaks also work in scripts that have no spaces.
const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });
const key = ({ segment }) => segment.normalize("NFKC").toLowerCase();

export function highlight(quote, value) {
  const wanted = new Set([...segmenter.segment(value)].filter((s) => s.isWordLike).map(key));
  const pieces = [...segmenter.segment(quote)];
  const isHit = (index) => index in pieces && wanted.has(key(pieces[index]));
  const runs = [];
  pieces.forEach(({ segment, isWordLike }, index) => {
    const marked = isWordLike ? isHit(index) : isHit(index - 1) && isHit(index + 1);
    if (runs.at(-1)?.marked === marked) runs.at(-1).text += segment;
    else runs.push({ marked, text: segment });
  });
  return runs.map(({ marked, text }) => (marked ? el("mark", {}, text) : text));
}
