// The file and the choices of each training that this tab has started, for "Train again".

const sent = new Map();

/** Keep the `draft` that a model was started from, in the form at `address`. */
export function keepDraft(model, address, draft) {
  sent.set(model.id, { address: `${address}/${model.id}`, draft: structuredClone(draft) });
}

/** Where a model's form opens as it was sent, if this tab has sent it. */
export const draftAddress = (model) => sent.get(model.id)?.address;

/** A copy of the draft that the present address names, if it names one. */
export const resumedDraft = () => structuredClone(sent.get(location.hash.split("/").at(-1))?.draft);
