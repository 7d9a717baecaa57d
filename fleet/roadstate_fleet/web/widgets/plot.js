// Draws a Drawing of plot.py as SVG, so that it takes its colours from the theme.
const TOP = 26, RIGHT = 16, BOTTOM = 26, STRIP = 22;
const DRAG_PX = 8;

const layer = ({ kind, data }, X, Y, stripY) => {
  const box = (x0, x1, top, bottom, least) => `M${X(x0)} ${top}h${Math.max(X(x1) - X(x0), least)}V${bottom}H${X(x0)}z`;
  const line = (points) => "M" + points.map(([x, y]) => `${X(x)} ${Y(y)}`).join("L");
  return data.map({
    lines: (points) => line(points) + "h0",
    areas: (points) => line(points) + "z",
    dots: ([x, y]) => `M${X(x)} ${Y(y)}h0`,
    boxes: ([x0, x1, y0, y1]) => box(x0, x1, Y(y1), Y(y0), 1),
    strip: ([x0, x1]) => box(x0, x1, stripY, stripY + STRIP - 8, 2),
  }[kind]).join("");
};

export default {
  props: { name: String, content: String, height: Number },
  emits: ["pick", "zoom"],
  data: () => ({ width: 0, at: null, drag: null }),
  computed: {
    plot() {
      return Object.freeze(JSON.parse(this.content ?? "{}"));
    },
    frame() {
      const { x, y, layers } = this.plot;
      const left = 22 + 6 * Math.max(...y.ticks.map(([, text]) => text.length), 2);
      const floor = this.height - BOTTOM - (x.title ? 14 : 0);
      const bottom = floor - (layers.some((one) => one.kind === "strip") ? STRIP : 0);
      const right = this.width - RIGHT;
      const X = (value) => Math.round(10 * (left + ((value - x.low) / (x.high - x.low)) * (right - left))) / 10;
      const Y = (value) => Math.round(10 * (bottom - ((value - y.low) / (y.high - y.low)) * (bottom - TOP))) / 10;
      const tickPx = 14 + 6 * Math.max(...x.ticks.map(([, text]) => text.length));
      const xTicks = x.ticks.filter((_, at) => at % Math.ceil((x.ticks.length * tickPx) / (right - left)) === 0);
      let last = Infinity; // Stations are unevenly spaced, so each label is tried for room.
      const yTicks = y.ticks.filter(([value]) => last - Y(value) >= 12 && (last = Y(value)));
      return { left, right, bottom, floor, X, Y, xTicks, yTicks };
    },
    paths() {
      const { X, Y, bottom } = this.frame;
      const look = ({ kind }) => ({ lines: "stroke", dots: "stroke dots" })[kind] ?? "solid";
      return this.plot.layers.map((one) => ({ class: `${look(one)} ${one.look}`, d: layer(one, X, Y, bottom + 8) }));
    },
    stop() {
      return this.plot.stops?.[this.at];
    },
  },
  template: `
    <div class="plot" role="application" :tabindex="plot.x ? 0 : null" @keydown="press" @blur="at = null"
         :aria-label="name + '. Arrows read out the values' + (plot.zooms ? ', Enter marks one, and plus and minus zoom.' : '.')">
      <svg v-if="plot.x && width" :height="height" @pointerdown="down" @pointermove="move" @pointerup="up"
           @pointerleave="$event.pointerType === 'mouse' && (at = null)" @pointercancel="drag = null">
        <g v-for="[value, text] in frame.yTicks" :transform="'translate(0 ' + frame.Y(value) + ')'">
          <line class="grid" :x1="frame.left" :x2="frame.right"/><text :x="frame.left - 6" y="4" text-anchor="end">{{ text }}</text>
        </g>
        <g v-for="[value, text] in frame.xTicks" :transform="'translate(' + frame.X(value) + ')'">
          <line class="grid" :y1="frame.bottom" :y2="frame.floor + 5"/><text :y="frame.floor + 17" text-anchor="middle">{{ text }}</text>
        </g>
        <text x="16" y="14">{{ plot.y.title }}</text>
        <text :x="frame.right" :y="height - 8" text-anchor="end">{{ plot.x.title }}</text>
        <clipPath :id="$attrs.id + '-clip'"><rect :x="frame.left - 2" y="22" :width="frame.right - frame.left + 4" :height="frame.floor - 20"/></clipPath>
        <g :clip-path="'url(#' + $attrs.id + '-clip)'"><path v-for="path in paths" v-bind="path"/></g>
        <line v-if="plot.cursor" class="cursor" :x1="frame.X(plot.cursor)" :x2="frame.X(plot.cursor)" y1="22" :y2="frame.floor"/>
        <circle v-if="stop?.[2] != null" class="stroke ink" :cx="frame.X(stop[0])" :cy="frame.Y(stop[2])" r="5"/>
        <line v-else-if="stop" class="stroke ink dashed" :x1="frame.X(stop[0])" :x2="frame.X(stop[0])" y1="22" :y2="frame.floor"/>
        <rect v-if="drag" class="brush" :x="Math.min(...drag)" :width="Math.abs(drag[1] - drag[0])" y="22" :height="frame.floor - 22"/>
      </svg>
      <p v-else-if="plot.empty" class="empty">{{ plot.empty }}</p>
      <output>{{ stop?.[1] }}</output>
      <div v-if="plot.x && plot.legend" class="legend">
        <span v-for="(meaning, look) in plot.legend"><i class="mark" :class="look"></i>{{ meaning }}</span>
        <span v-if="plot.zooms">Drag to zoom</span>
      </div>
    </div>`,
  mounted() {
    new ResizeObserver(() => (this.width = this.$el.clientWidth)).observe(this.$el);
  },
  methods: {
    place(event) {
      const { left, top } = event.currentTarget.getBoundingClientRect();
      return [event.clientX - left, event.clientY - top];
    },
    down(event) {
      const [x] = this.place(event);
      if (this.plot.zooms) (this.drag = [x, x]), event.currentTarget.setPointerCapture(event.pointerId);
      this.move(event);
    },
    move(event) {
      const [[px, py], { X, Y }] = [this.place(event), this.frame];
      const apart = (this.plot.stops ?? []).map(([x, , y, pull]) => Math.hypot(X(x) - px, y == null ? 0 : Y(y) - py) - (pull ?? 0));
      this.at = apart.reduce((best, one, at) => (one < apart[best] ? at : best), 0);
      if (this.drag) this.drag[1] = px;
    },
    up() {
      const [{ drag, stop }, { left, right }, { low, high }] = [this, this.frame, this.plot.x];
      const value = (px) => low + ((Math.min(Math.max(px, left), right) - left) / (right - left)) * (high - low);
      this.drag = null;
      if (drag && Math.abs(drag[1] - drag[0]) > DRAG_PX) this.$emit("zoom", drag.map(value).sort((a, b) => a - b));
      else if (stop) this.$emit("pick", stop[0]);
    },
    press(event) {
      const { stops = [], x, zooms, cursor } = this.plot;
      const step = { ArrowLeft: -1, ArrowRight: 1, PageUp: -20, PageDown: 20, Home: -Infinity, End: Infinity }[event.key];
      const share = zooms && { "+": 0.125, "=": 0.125, "-": 2 }[event.key];
      if (event.ctrlKey || event.metaKey || event.altKey || !x) return;
      if (step) this.at = Math.min(Math.max((this.at ?? -1) + step, 0), stops.length - 1);
      else if (event.key === "Enter" && this.stop) this.$emit("pick", this.stop[0]);
      else if (share) {
        const middle = this.stop?.[0] ?? cursor ?? (x.low + x.high) / 2;
        this.$emit("zoom", [-share, share].map((side) => middle + side * (x.high - x.low)));
      } else return;
      event.preventDefault();
    },
  },
};
