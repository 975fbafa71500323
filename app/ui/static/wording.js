// The service's messages name options of the API. Here they come to name the screen's controls.

const TITLES = new Map(Object.entries(await (await fetch("ui/titles.json")).json()));

const QUOTED = /"(?:[^"\\]|\\.)*"/g;
const SENTENCE = /\S.*?(?:[.?](?=\s+[A-Za-z"])|$)/gs;
const INSTRUCTION =
  /\b(set [a-z_]+(?= to| or|[.,:=])|leave [a-z ]+ out with ignore|list them in [a-z]+_|train it (again on|with)|train with it in)/i;
const API_ONLY = /curl|\b(GET|POST|PUT)\b|\w=\S|\s\/\w|\b[a-z]+_[a-z]+|header is false|types makes/;
// A quotation, or a word with what may surround an option's name, as in "set params.loss=huber".
const WORD =
  /"(?:[^"\\]|\\.)*"|\b([Ss]et |[Ll]eave |[Ll]ower |[Rr]aise )?(params\.)?([a-z_]+)(?:\.\d+)?(?:=(\w+))?/g;

let advice = {};
let controls = new Map();

/** What the service calls an option. */
export const titleOf = (option) => TITLES.get(option);

/** Say what a user of this screen does in place of setting each of some options. */
export const offerAdvice = (more) => Object.assign(advice, more);

/** Say that this screen has a control for an option, which may be in a fold. */
export const offerControl = (option, fold, label = titleOf(option)) =>
  controls.set(option, fold ? `“${label}” under “${fold}”` : `“${label}”`);

export function withdrawAdvice() {
  advice = {};
  controls = new Map();
}

/** A message in which each remedy names a control. A remedy that has none here is left out. */
export function reword(message) {
  const sentences = [...masked(message).matchAll(SENTENCE)].map(({ 0: sentence, index }) => {
    const original = message.slice(index, index + sentence.length);
    return advised(original) ?? (index === 0 ? named(original, anyName) : usable(original));
  });
  return sentences.filter(Boolean).join(" ").replace(", as the body or as the form field file", "");
}

/** What stands in quotes is the user's own text, so the patterns must not see it. */
const masked = (text) => text.replace(QUOTED, ({ length }) => `"${"·".repeat(length - 2)}"`);

const controlName = (option) => controls.get(option);
const anyName = (option) => controlName(option) ?? (TITLES.has(option) && `“${titleOf(option)}”`);

/** A sentence with the screen's advice in place of its instruction, or null if there is none. */
function advised(sentence) {
  const start = masked(sentence).search(INSTRUCTION);
  if (start < 0) return null;
  const words = masked(sentence.slice(start)).match(/[a-z_]+/g);
  const remedies = new Set(words.filter((w) => Object.hasOwn(advice, w)).map((w) => advice[w]));
  if (!remedies.size) return null;
  const reworded = `${sentence.slice(0, start)}${[...remedies].join(", or ")}.`;
  return reworded[0].toUpperCase() + reworded.slice(1);
}

/** A sentence with `nameOf(option)` in place of each option. The same word in prose stays. */
const named = (sentence, nameOf) =>
  sentence.replace(WORD, (text, verb = "", prefix, word = "", value, position) => {
    const isOption = verb || prefix || value || position === 0 || word.includes("_");
    const name = isOption && nameOf(word);
    return name ? `${verb}${name}${value ? ` (${value})` : ""}` : text;
  });

/** A sentence that names this screen's controls, or nothing if it needs more than those. */
function usable(sentence) {
  const reworded = named(sentence, controlName);
  return [INSTRUCTION, API_ONLY].some((form) => form.test(masked(reworded))) ? "" : reworded;
}
