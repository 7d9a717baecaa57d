// Paints what lies under the marks: water, parks and streets with their names, or else a grid.
// Shapes are in world units, which are pixels at zoom 0. `view.at(x, y)` gives their place on the canvas.

export const font = (size, style = "500") => `${style} ${size}px Roboto, sans-serif`;
// For each kind of road, from the lowest drawn to the highest: its width in metres, the least in pixels, its colour.
const ROADS = { minor: [9, 1, "road"], tertiary: [12, 1.5, "main-road"], main: [17, 2.5, "main-road"], motorway: [28, 3.5, "motorway"] };
const NAME_APART_PX = 420;

function trace(pen, view, points) {
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(...view.at(x, y));
}

export function paintGround(pen, view, shapes) {
  const of = (kind) => shapes.filter((shape) => shape.kind === kind);
  Object.assign(pen, { lineJoin: "round", lineCap: "round" });
  for (const kind of ["park", "water"]) {
    pen.fillStyle = view.colour(kind);
    for (const shape of of(kind)) {
      trace(pen, view, shape.points);
      pen.fill();
    }
  }
  const stroke = (kind, colour, lineWidth) => {
    Object.assign(pen, { strokeStyle: view.colour(colour), lineWidth });
    for (const shape of of(kind)) trace(pen, view, shape.points), pen.stroke();
  };
  stroke("river", "water", Math.max(12 / view.metresPerPx, 1.5));
  const width = (metres, least) => Math.min(Math.max(metres / view.metresPerPx, least * Math.min(1, (20 / view.metresPerPx) ** 0.5)), 2 * metres);
  for (const [kind, [metres, least]] of Object.entries(ROADS)) stroke(kind, "kerb", width(metres, least) + 1.5);
  for (const [kind, [metres, least, colour]] of Object.entries(ROADS)) stroke(kind, colour, width(metres, least));
}

// The longest nearly straight run of a line that is in sight.
function straightest(points, { width, height }) {
  let best = { length: 0 };
  const inSight = points.filter(([x, y]) => x > -40 && y > -40 && x < width + 40 && y < height + 40);
  for (let start = 0; start < inSight.length - 1; start++) {
    for (let end = start + 1, walked = 0; end < Math.min(inSight.length, start + 12); end++) {
      const [a, b, before] = [inSight[start], inSight[end], inSight[end - 1]];
      walked += Math.hypot(b[0] - before[0], b[1] - before[1]);
      const length = Math.hypot(b[0] - a[0], b[1] - a[1]);
      if (length < 0.995 * walked) break;
      if (length > best.length) best = { length, a, b };
    }
  }
  return best;
}

// The shapes come with the most important first. `room.take` refuses a name that would cover something.
export function paintNames(pen, view, shapes, room) {
  const written = new Map();
  Object.assign(pen, { textAlign: "center", lineJoin: "round", lineWidth: 3, strokeStyle: view.colour("land") });
  for (const { kind, name, points } of shapes) {
    if (!name) continue;
    const isRoad = kind in ROADS;
    const placed = points.map(([x, y]) => view.at(x, y));
    pen.font = font(11, isRoad ? "400" : "italic 400");
    pen.fillStyle = view.colour(isRoad ? "street-name" : kind === "park" ? "park-name" : "water-name");
    const width = pen.measureText(name).width;
    let spots;
    if (isRoad || kind === "river") {
      const { length, a, b } = straightest(placed, view);
      if (length < 0.8 * width) continue;
      const angle = Math.atan((b[1] - a[1]) / (b[0] - a[0]));
      spots = [0.5, 0.3, 0.7].map((share) => [a[0] + share * (b[0] - a[0]), a[1] + share * (b[1] - a[1]), angle]);
    } else {
      const [xs, ys] = [0, 1].map((axis) => placed.map((point) => point[axis]));
      const [x, y] = [xs, ys].map((values) => (Math.min(...values) + Math.max(...values)) / 2);
      trace(pen, view, points);
      if (Math.max(...xs) - Math.min(...xs) < 0.7 * width) continue;
      spots = pen.isPointInPath(x * devicePixelRatio, y * devicePixelRatio) ? [[x, y, 0]] : [];
    }
    const lift = kind === "main" || kind === "motorway" ? -8 : 4; // Beside the road, which may be coloured.
    for (const [x, y, angle] of spots) {
      const others = written.get(name) ?? [];
      if (others.some(([ox, oy]) => Math.hypot(ox - x, oy - y) < NAME_APART_PX)) break;
      const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
      if (!room.take(x - (lift - 4) * sin, y + (lift - 4) * cos, width, angle)) continue;
      written.set(name, [...others, [x, y]]);
      pen.save();
      pen.transform(cos, sin, -sin, cos, x, y);
      pen.strokeText(name, 0, lift);
      pen.fillText(name, 0, lift);
      pen.restore();
    }
  }
}

// Without a map, lines of latitude and longitude say where this is.
export function paintGrid(pen, view, map) {
  const bounds = map.getBounds();
  Object.assign(pen, { fillStyle: view.colour("quiet"), font: font(11) });
  for (const [low, high, pixels, isLat] of [
    [bounds.getSouth(), bounds.getNorth(), view.height, true],
    [bounds.getWest(), bounds.getEast(), view.width, false],
  ]) {
    const least = ((high - low) * 130) / pixels;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
    for (let at = Math.ceil(low / step) * step; at < high; at += step) {
      const { x, y } = map.latLngToContainerPoint(isLat ? [at, 0] : [0, at]);
      const text = `${+Math.abs(at).toFixed(5)}°${(isLat ? "NS" : "EW")[+(at < 0)]}`;
      pen.globalAlpha = 0.14;
      pen.fillRect(...(isLat ? [0, y, view.width, 1] : [x, 0, 1, view.height]));
      pen.globalAlpha = 1;
      if (isLat && y > 34 && y < view.height - 40) pen.fillText(text, 6, y - 4);
      if (!isLat && x < view.width - 110) pen.fillText(text, x + 4, 14);
    }
  }
}

// Which parts of the canvas have a mark or a name on them, in squares.
export class Room {
  static SQUARE_PX = 8;
  taken = new Set();

  constructor(view) {
    this.view = view;
  }

  static squares(x, y, radius) {
    const [left, right, top, bottom] = [x - radius, x + radius, y - radius, y + radius].map((px) => Math.floor(px / Room.SQUARE_PX));
    const found = [];
    for (let column = left; column <= right; column++) for (let row = top; row <= bottom; row++) found.push(column * 4096 + row);
    return found;
  }

  cover(x, y, radius) {
    for (const square of Room.squares(x, y, radius)) this.taken.add(square);
  }

  take(x, y, width, angle = 0) {
    const wanted = [];
    for (let along = -width / 2; along <= width / 2; along += 4) {
      const [px, py] = [x + along * Math.cos(angle), y + along * Math.sin(angle)];
      if (px < 4 || py < 8 || px > this.view.width - 4 || py > this.view.height - 8) return false;
      wanted.push(...Room.squares(px, py, 3));
    }
    if (wanted.some((square) => this.taken.has(square))) return false;
    for (const square of wanted) this.taken.add(square);
    return true;
  }
}
