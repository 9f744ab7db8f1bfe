// Pan and zoom, by pointer and wheel.
import { button, html, svg } from "./dom.js";

const [SMALLEST, LARGEST, LARGEST_FIT, LEGIBLE, EDGE] = [0.04, 4, 1.45, 0.6, 14];

export class Viewport {
  /** Whether the reader has panned or zoomed since the last fit. */
  moved = false;
  buttons = html(
    "div",
    { class: "dt-zoom" },
    button("−", "Zoom out", () => this.zoom(0.8)),
    button("+", "Zoom in", () => this.zoom(1.25)),
  );
  #x = 0;
  #y = 0;
  #scale = 1;
  #content;

  /** @param {SVGGElement} content @param {(key: string) => void} onClick */
  constructor(content, onClick) {
    this.#content = content;
    this.element = svg("svg", { class: "dt-graph", role: "group", "aria-label": "The graph" }, content);
    this.#followPointer(onClick);
    this.element.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
  }

  /** @param {{ width: number, height: number }} size */
  fit({ width, height }) {
    const room = this.element.getBoundingClientRect();
    if (!room.width) return;
    const scales = [(room.width - 2 * EDGE) / (width || 1), (room.height - 2 * EDGE) / (height || 1)];
    const scale = Math.max(SMALLEST, Math.min(...scales, document.fullscreenElement ? 2.5 : LARGEST_FIT));
    this.moved = false;
    this.#place((room.width - width * scale) / 2, (room.height - height * scale) / 2, scale);
  }

  /** Zooms about a point of the canvas, or its middle. @param {number} factor @param {number[]} [about] */
  zoom(factor, about) {
    const room = this.element.getBoundingClientRect();
    const [x, y] = about ?? [room.width / 2, room.height / 2];
    const change = Math.max(SMALLEST, Math.min(this.#scale * factor, LARGEST)) / this.#scale;
    this.moved = true;
    this.#place(x - (x - this.#x) * change, y - (y - this.#y) * change, this.#scale * change);
  }

  /** @param {number} right @param {number} down */
  pan(right, down) {
    this.moved = true;
    this.#place(this.#x + right, this.#y + down, this.#scale);
  }

  /** Brings a place into view if it is out of it; with `legibly`, also if it is too small to read.
   * @param {Place} place @param {boolean} legibly */
  reveal({ x, y, width, height }, legibly = false) {
    const room = this.element.getBoundingClientRect();
    const scale = legibly && this.#scale < LEGIBLE ? 0.8 : this.#scale;
    const [left, top] = [this.#x + x * scale, this.#y + y * scale];
    const inside = left >= 0 && top >= 0 && left + width * scale <= room.width && top + height * scale <= room.height;
    if (!room.width || (inside && scale === this.#scale)) return;
    // Of something larger than the canvas, the top left shows.
    const spare = [room.width - width * scale, room.height - height * scale].map((gap) => Math.max(gap / 2, EDGE));
    this.#place(spare[0] - x * scale, spare[1] - y * scale, scale);
  }

  /** @param {number} x @param {number} y @param {number} scale */
  #place(x, y, scale) {
    [this.#x, this.#y, this.#scale] = [x, y, scale];
    this.#content.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  }

  /** @param {WheelEvent} event */
  #onWheel(event) {
    // Until the explorer is clicked, the wheel belongs to the page.
    if (!event.ctrlKey && !event.metaKey && !this.element.closest(".dt-explorer")?.matches(":focus-within")) return;
    event.preventDefault();
    const room = this.element.getBoundingClientRect();
    const turn = Math.max(-100, Math.min(event.deltaY * (event.deltaMode ? 30 : 1), 100));
    this.zoom(Math.exp(-turn / 400), [event.clientX - room.left, event.clientY - room.top]);
  }

  /** @param {(key: string) => void} onClick */
  #followPointer(onClick) {
    /** @type {{ x: number, y: number, key: string, dragging: boolean } | null} */
    let press = null;
    this.element.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      // The key is read now, since a live update may replace the box before the button comes up.
      const key = /** @type {Element} */ (event.target).closest("[data-key]")?.getAttribute("data-key") ?? "";
      press = { x: event.clientX, y: event.clientY, key, dragging: false };
      this.element.setPointerCapture(event.pointerId);
    });
    this.element.addEventListener("pointermove", (event) => {
      if (!press) return;
      const [right, down] = [event.clientX - press.x, event.clientY - press.y];
      if (!press.dragging && Math.hypot(right, down) < 4) return;
      press = { ...press, x: event.clientX, y: event.clientY, dragging: true };
      this.pan(right, down);
    });
    this.element.addEventListener("pointerup", () => {
      if (press && !press.dragging) onClick(press.key);
      press = null;
    });
    this.element.addEventListener("pointercancel", () => {
      press = null;
    });
  }
}
