// Leaflet moves the view and fetches tiles. All else is painted on two canvases, which stay quick in a crowd.
import { Room, paintGrid, paintGround, paintNames } from "ground";
import { gather, layOut, lineNear, paintHalo, paintLines, placeLines } from "marks";

const EQUATOR_M = 40075017;
const REACH_PX = matchMedia("(pointer: coarse)").matches ? 24 : 16;
const MOST_PICKED = 12; // A larger group is zoomed into, unless it is all in one place.
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

// Web Mercator at zoom 0. The marks may come before Leaflet does.
function world(lat, lon) {
  const sine = Math.sin((Math.min(Math.max(lat, -85.05), 85.05) * Math.PI) / 180);
  return [256 * (0.5 + lon / 360), 256 * (0.5 - Math.atanh(sine) / (2 * Math.PI))];
}

function worldPoints(flat) {
  return Array.from({ length: flat.length / 2 }, (_, at) => world(flat[2 * at], flat[2 * at + 1]));
}

const READERS = {
  marks: ([lat, lon, key, code, isOld, heading = null, kind = "vehicle", named, label]) => {
    const [[x, y], unit] = [world(lat, lon), named || key.split("/", 1)[0]];
    return { x, y, key, code, fresh: !isOld, heading, kind, unit, label: label || unit };
  },
  lines: ([code, key, flat]) => ({ code, key, points: worldPoints(flat) }),
};

export default {
  props: { content: String, tiles: String },
  emits: ["pick"],
  data: () => ({ painted: null, streets: null, isPanelLow: false }),
  provide() {
    return { takeLayer: this.takeLayer };
  },
  computed: {
    told() {
      return JSON.parse(this.content ?? "{}");
    },
  },
  template: `
    <div class="map" :data-marks="painted" :data-streets="streets" @keydown.esc="$emit('pick', [])">
      <div @map-made="start($event.detail)" @keydown.enter="pickCentre"><slot name="ground"></slot></div>
      <div class="zooms">
        <button class="button" aria-label="Zoom in" @click="zoom(1)">+</button>
        <button class="button" aria-label="Zoom out" @click="zoom(-1)">−</button>
        <button class="button" aria-label="Show all" title="Show all" @click="showAll">⤢</button>
      </div>
      <p v-if="told.notice" class="empty">{{ told.notice }}</p>
      <div ref="panel" class="card picked" :class="{ low: isPanelLow }" v-show="told.picked?.length" role="region" aria-label="Picked on the map">
        <slot></slot>
        <button class="button" aria-label="Close" @click="$emit('pick', [])">✕</button>
      </div>
    </div>`,
  watch: { content: "take" },
  created() {
    Object.assign(this, { layers: { marks: [], lines: [] }, shapes: [] });
  },
  methods: {
    start(map) {
      this.map = map;
      const ground = map.getContainer();
      map.attributionControl.setPrefix(false);
      L.control.scale({ imperial: false }).addTo(map);
      if (this.tiles) L.tileLayer(this.tiles, { maxZoom: 19, referrerPolicy: "origin" }).addTo(map);
      this.canvases = [0, 1].map(() => map.getPane("markerPane").appendChild(element("canvas")));
      const redraw = () => this.repaint((this.isGroundOld = true));
      map.on("move resize", redraw).on("moveend", this.settle);
      addEventListener("theme", redraw);
      document.fonts.ready.then(redraw);
      map.on("click", ({ containerPoint }) => {
        this.clickedY = containerPoint.y;
        this.pick(this.near(containerPoint, REACH_PX));
      });
      map.on("mousemove", (event) => (ground.style.cursor = this.near(event.containerPoint, REACH_PX) ? "pointer" : ""));
      for (const type of ["pointerdown", "wheel", "keydown"]) {
        ground.addEventListener(type, () => (this.isMoved = true), { capture: true, passive: true });
      }
      new ResizeObserver(() => map.invalidateSize() && !this.isMoved && this.fit()).observe(ground);
      this.take();
    },
    takeLayer(name, items) {
      this.layers[name] = items.map(READERS[name]);
      this.repaint();
    },
    take() {
      const { subject, credit, spot } = this.told;
      const bounds = this.told.focus ?? this.told.bounds;
      if (!this.map || subject === undefined) return;
      const kept = location.hash.match(/^#([\d.]+)\/(-?[\d.]+)\/(-?[\d.]+)$/)?.slice(1).map(Number);
      const isNew = subject !== this.subject;
      if (isNew) this.isMoved = !!kept;
      if (isNew && kept) this.map.setView(kept.slice(1), kept[0], { animate: false });
      else if (isNew || (!this.isMoved && bounds && !this.fitted?.contains(bounds))) this.fit();
      if (spot && `${spot}` !== this.spot && !this.map.getBounds().contains(spot)) this.map.panTo(spot, { animate: false });
      if (credit && !this.isCredited) this.map.attributionControl.addAttribution(element("span", { textContent: credit }).outerHTML);
      const pointedAt = `${this.told.picked} ${spot}`;
      if (this.pointedAt && pointedAt !== this.pointedAt) this.$nextTick(() => this.$refs.panel.scrollIntoView({ block: "nearest" }));
      Object.assign(this, { pointedAt, subject, spot: `${spot}`, isCredited: !!credit });
      this.settle();
      this.repaint();
    },
    fit(bounds = this.told.focus ?? this.told.bounds) {
      this.fitted = bounds && L.latLngBounds(bounds).pad(0.05);
      if (bounds) this.map.fitBounds(bounds, { paddingTopLeft: [30, 30], paddingBottomRight: [72, 30], maxZoom: 16.5, animate: false });
    },
    showAll() {
      this.isMoved = !!this.told.focus;
      this.fit(this.told.bounds);
    },
    zoom(steps) {
      this.isMoved = true;
      this.map.setZoom(this.map.getZoom() + steps, { animate: false });
    },
    // Keeps the view in the address, and fetches the streets around it.
    async settle() {
      const { map } = this;
      if (this.subject === undefined) return;
      const { lat, lng } = map.getCenter();
      const hash = this.isMoved ? `#${map.getZoom().toFixed(2)}/${lat.toFixed(5)}/${lng.toFixed(5)}` : "";
      if (hash !== location.hash) history.replaceState(history.state, "", location.pathname + location.search + hash);
      const zoom = Math.round(map.getZoom());
      if (!this.told.has_streets || (this.fetched?.zoom === zoom && this.fetched.bounds.contains(map.getBounds()))) return;
      const asked = (this.fetched = { zoom, bounds: map.getBounds().pad(0.25) });
      const found = await fetch(`/streets?zoom=${zoom}&box=${asked.bounds.toBBoxString()}`).then((answer) => answer.json()).catch(() => null);
      if (asked !== this.fetched) return;
      if (!Array.isArray(found)) return (this.fetched = null);
      this.shapes = found.map(([kind, name, flat]) => ({ kind, name, points: worldPoints(flat) }));
      this.repaint((this.isGroundOld = true));
    },
    repaint() {
      if (this.map) this.frame ??= requestAnimationFrame(this.paint);
    },
    pen(canvas, { width, height }) {
      Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio }).style.width = `${width}px`;
      L.DomUtil.setPosition(canvas, this.map.containerPointToLayerPoint([0, 0]));
      const pen = canvas.getContext("2d");
      pen.scale(devicePixelRatio, devicePixelRatio);
      return pen;
    },
    paint() {
      this.frame = null;
      const { map, told } = this;
      const { x: width, y: height } = map.getSize();
      if (!width || !height || this.subject === undefined) return;
      const [scale, origin, style, colours] = [2 ** map.getZoom(), map.getPixelBounds().min, getComputedStyle(this.$el), {}];
      const view = {
        width,
        height,
        at: (x, y) => [x * scale - origin.x, y * scale - origin.y],
        colour: (name) => (colours[name] ??= style.getPropertyValue(`--${name}`)),
        metresPerPx: (EQUATOR_M * Math.cos((map.getCenter().lat * Math.PI) / 180)) / (256 * scale),
      };
      if (this.isGroundOld) {
        const ground = this.pen(this.canvases[0], view);
        if (this.shapes.length) paintGround(ground, view, this.shapes);
        else if (!this.tiles && !told.notice) paintGrid(ground, view, map);
        this.isGroundOld = false;
      }
      const [pen, room, picked] = [this.pen(this.canvases[1], view), new Room(view), new Set(told.picked)];
      this.lines = placeLines(this.layers.lines, view);
      paintLines(pen, view, this.lines, picked);
      const gathered = gather(this.layers.marks, view);
      const paintMarks = layOut(pen, view, gathered, room);
      paintNames(pen, view, this.shapes, room);
      paintMarks(picked);
      if (told.spot) paintHalo(pen, view, ...view.at(...world(...told.spot)));
      const [, y] = told.spot ? view.at(...world(...told.spot)) : [0, this.clickedY];
      this.isPanelLow = y < height / 2; // So that it does not cover what it tells of.
      Object.assign(this, { groups: gathered.groups, painted: gathered.count, streets: this.shapes.length || null });
    },
    near(point, reach) {
      const apart = ({ x, y }) => Math.hypot(x - point.x, y - point.y);
      const [group] = (this.groups ?? []).filter((one) => apart(one) < reach).sort((a, b) => apart(a) - apart(b));
      return group?.marks ?? (this.lines && [lineNear(this.lines, point, reach)].find(Boolean));
    },
    pickCentre() {
      this.pick(this.near(this.map.getSize().divideBy(2), Infinity));
    },
    pick(found) {
      const picked = [found ?? []].flat();
      const isSpread = picked.some(({ x, y }) => x !== picked[0].x || y !== picked[0].y);
      if (picked.length <= MOST_PICKED || !isSpread || this.map.getZoom() > 17) return this.$emit("pick", picked.slice(0, 200).map((one) => one.key));
      const middle = this.map.unproject([picked[0].x, picked[0].y], 0);
      this.map.setView(middle, this.map.getZoom() + 2, { animate: false });
    },
  },
};
