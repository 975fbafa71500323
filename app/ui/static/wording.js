// The service's messages name options of the API. Here they come to name the screen's controls.

const QUOTED = /"(?:[^"\\]|\\.)*"/g;
const SENTENCE = /\S.*?(?:[.?](?=\s+[A-Za-z"])|$)/gs;
const INSTRUCTION =
  /\b(set [a-z_]+(?= to| or|[.,:=])|leave [a-z ]+ out with ignore|list them in [a-z]+_|train it (again on|with)|train with it in)/i;
const API_ONLY = /curl|\b(GET|POST|PUT)\b|\w=\S|\s\/\w|\b[a-z]+_[a-z]+|header is false|types makes/;

let advice = {};

/** Say what a user of this screen does in place of setting each of some options. */
export const offerAdvice = (more) => Object.assign(advice, more);

export const withdrawAdvice = () => (advice = {});

/** A message in which each remedy names a control. A remedy that has none here is left out. */
export function reword(message) {
  // What stands in quotes is the user's own text, so the patterns must not see it.
  const masked = message.replace(QUOTED, (text) => `"${"·".repeat(text.length - 2)}"`);
  const sentences = [...masked.matchAll(SENTENCE)].map(({ 0: sentence, index }) => {
    const original = message.slice(index, index + sentence.length);
    const start = sentence.search(INSTRUCTION);
    if (start < 0 && (index === 0 || !API_ONLY.test(sentence))) return original;
    const words = sentence.slice(Math.max(start, 0)).match(/[a-z_]+/g) ?? [];
    const remedies = new Set(words.filter((w) => Object.hasOwn(advice, w)).map((w) => advice[w]));
    if (start < 0 || !remedies.size) return index === 0 ? original : "";
    const reworded = `${original.slice(0, start)}${[...remedies].join(", or ")}.`;
    return reworded[0].toUpperCase() + reworded.slice(1);
  });
  return sentences.filter(Boolean).join(" ").replace(", as the body or as the form field file", "");
}
