// The state of the graph at a place on the timeline, rebuilt from the changes that each stop lists.

/** The stop that covers a step. @param {Scene} scene @param {number} step */
export function stopAt(scene, step) {
  const found = scene.stops.findIndex((stop) => stop.step >= step);
  return found < 0 ? scene.stops.length - 1 : found;
}

/** @param {Scene} scene @param {number} position @returns {Moment} */
export function momentAt(scene, position) {
  /** @type {Moment} */
  const moment = { boxes: scene.boxes.map((box) => ({ made: box.early })), flows: new Map() };
  for (const stop of scene.stops.slice(0, position + 1)) {
    if (stop.restart) {
      moment.flows.clear();
      for (const state of moment.boxes) state.grad = undefined;
    }
    for (const [box, change] of stop.set) Object.assign(moment.boxes[box], change);
    for (const [link, size] of stop.flow) moment.flows.set(link, size);
  }
  return moment;
}
