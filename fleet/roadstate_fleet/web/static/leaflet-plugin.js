// Hands each new map to the element around it; see widgets/map.js.
L.Map.addInitHook(function () {
  queueMicrotask(() => this.getContainer().dispatchEvent(new CustomEvent("map-made", { detail: this, bubbles: true })));
});
