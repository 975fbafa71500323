// The API key: asking for it, and keeping it for as long as the tab is open.

const dialog = document.querySelector("#key-dialog");
const forget = document.querySelector("#forget-key");
let asking = null;

export const currentKey = () => sessionStorage.getItem("apiKey");

export function forgetKey() {
  sessionStorage.removeItem("apiKey");
  forget.hidden = true;
}

/** Resolves once the dialog is closed. Calls that are refused together share one dialog. */
export function askForKey(reason = "It is kept in this tab until you close it.") {
  asking ??= new Promise((resolve) => {
    const form = dialog.querySelector("form");
    dialog.querySelector("#key-reason").textContent = reason;
    dialog.returnValue = "";
    dialog.onclose = () => {
      if (dialog.returnValue === "given") {
        sessionStorage.setItem("apiKey", form.elements.key.value.trim());
        forget.hidden = false;
      }
      form.reset();
      asking = null;
      resolve();
    };
    dialog.showModal();
  });
  return asking;
}

forget.hidden = !currentKey();
forget.addEventListener("click", () => {
  sessionStorage.clear();
  location.reload();
});
