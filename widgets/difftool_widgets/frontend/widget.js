// The explorer in a notebook.
import { Explorer } from "./explorer.js";

export default {
  /** @param {{ model: Model, el: HTMLElement }} view */
  render({ model, el }) {
    const explorer = new Explorer(model, true);
    el.classList.add("dt-host");
    el.append(explorer.element);
    return () => explorer.dispose();
  },
};
