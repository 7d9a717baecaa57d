// Paints vehicles, sites and coloured lines. Marks that would cover each other become one ring with a count.
import { font } from "ground";

const SHAPES = ["M0-7 7 0 0 7-7 0z", "M6.5 0a6.5 6.5 0 1 1 0-.01z", "M0-8 7.5 6h-15z", "M-6-6h12v12h-12z"].map((d) => new Path2D(d));
const POINTER = new Path2D("M0-15.5 4-10.5h-8z");
const CROWD = 300; // With more marks in sight, groups are wider, and nothing is named.
const TAU = 2 * Math.PI;

// The marks come with the most important first, and each group stands where its first mark does.
export function gather(marks, view) {
  const placed = [];
  for (const mark of marks) {
    const [x, y] = view.at(mark.x, mark.y);
    if (x > -20 && y > -20 && x < view.width + 20 && y < view.height + 20) placed.push({ x, y, marks: [mark] });
  }
  const reach = placed.length > CROWD ? 56 : 25;
  const [groups, squares] = [[], new Map()];
  for (const one of placed) {
    const square = Math.floor(one.x / reach) * 4096 + Math.floor(one.y / reach);
    const isNear = (group) => (group.x - one.x) ** 2 + (group.y - one.y) ** 2 < reach ** 2;
    let group;
    for (const step of [0, -1, 1, -4096, 4096, -4097, -4095, 4095, 4097]) group ??= squares.get(square + step)?.find(isNear);
    if (!group) squares.set(square, [...(squares.get(square) ?? []), groups[groups.push(one) - 1]]);
    else if (one.marks[0].kind !== "rank") group.marks.push(one.marks[0]);
  }
  return { groups, count: placed.length };
}

function paintCounted(pen, view, marks, text, radius) {
  Object.assign(pen, { fillStyle: view.colour("card"), lineWidth: 3.5, lineCap: "butt", font: font(11, "700") });
  pen.beginPath();
  pen.arc(0, 0, radius + 1.5, 0, TAU);
  pen.fill();
  let from = -TAU / 4;
  for (const code of [3, 2, 1, 0]) {
    const share = marks.filter((mark) => (mark.fresh ? mark.code : 0) === code).length / marks.length;
    pen.beginPath();
    pen.arc(0, 0, radius - 1, from, (from += share * TAU));
    pen.strokeStyle = view.colour(`code-${code}`);
    pen.stroke();
  }
  pen.fillStyle = view.colour("ink");
  pen.fillText(text, 0, 4);
}

function paintMark(pen, view, { kind, code, fresh, heading }) {
  const [card, ink, colour] = ["card", "ink", `code-${code}`].map(view.colour);
  if (kind === "site") {
    Object.assign(pen, { fillStyle: card, strokeStyle: ink, lineWidth: 1 }).beginPath();
    pen.roundRect(-10, -10, 20, 20, 5);
    pen.fill();
    pen.stroke();
    pen.scale(0.85, 0.85);
  } else Object.assign(pen, { strokeStyle: card, lineWidth: 5 }).stroke(SHAPES[code]);
  Object.assign(pen, { fillStyle: fresh ? colour : card, strokeStyle: colour, lineWidth: 2 }).fill(SHAPES[code]);
  if (!fresh) return pen.stroke(SHAPES[code]);
  if (heading === null) return;
  pen.rotate((heading * TAU) / 360);
  Object.assign(pen, { fillStyle: ink }).fill(POINTER);
}

// Covers the room that the marks and their names need, and gives the function that paints them.
export function layOut(pen, view, { groups, count }, room) {
  for (const { x, y } of groups) room.cover(x, y, 9);
  pen.font = font(11);
  const labels = [];
  for (const { x, y, marks } of count > CROWD ? [] : groups) {
    const isOneUnit = marks.every((mark) => mark.unit === marks[0].unit);
    const text = (marks.length > 1 ? (isOneUnit ? marks[0].unit : "") : marks[0].label).slice(0, 28);
    if (!text || marks[0].kind === "rank") continue;
    const half = pen.measureText(text).width / 2;
    const spot = [[half + 21, 0], [-half - 21, 0], [0, 22], [0, -22]].find(([dx, dy]) => room.take(x + dx, y + dy, 2 * half));
    if (spot) labels.push([text, x + spot[0], y + spot[1] + 4]);
  }
  return (picked) => {
    Object.assign(pen, { textAlign: "center", lineJoin: "round", font: font(11), lineWidth: 3 });
    Object.assign(pen, { strokeStyle: view.colour("land"), fillStyle: view.colour("ink") });
    for (const label of labels) pen.strokeText(...label), pen.fillText(...label);
    for (const { x, y, marks } of groups.toReversed()) {
      pen.save();
      pen.translate(x, y);
      if (marks.some((mark) => picked.has(mark.key))) paintHalo(pen, view, 0, 0);
      if (marks[0].kind === "rank") paintCounted(pen, view, [marks[0]], marks[0].label, 10);
      else if (marks.length > 1) paintCounted(pen, view, marks, marks.length, 8 + 3 * `${marks.length}`.length);
      else paintMark(pen, view, marks[0]);
      pen.restore();
    }
  };
}

export function paintHalo(pen, view, x, y) {
  Object.assign(pen, { strokeStyle: view.colour("ink"), lineWidth: 2 }).beginPath();
  pen.arc(x, y, 17, 0, TAU);
  pen.stroke();
}

// A line that has a direction is moved to its right, so that both directions of a street show.
export function placeLines(lines, view) {
  const shift = Math.min(Math.max(5 / view.metresPerPx, 1.8), 7);
  return lines.flatMap(({ points, code, key }) => {
    const placed = points.map(([x, y]) => view.at(x, y));
    const isBeyond = [([x]) => x < -9, ([, y]) => y < -9, ([x]) => x > view.width + 9, ([, y]) => y > view.height + 9];
    if (isBeyond.some((side) => placed.every(side))) return [];
    const shifted = ([x, y], at) => {
      const [a, b] = [placed[at - 1] ?? [x, y], placed[at + 1] ?? [x, y]];
      const length = Math.hypot(b[0] - a[0], b[1] - a[1]) || 1;
      return [x - (shift * (b[1] - a[1])) / length, y + (shift * (b[0] - a[0])) / length];
    };
    return { code, key, points: placed.map(shifted) };
  });
}

export function paintLines(pen, view, lines, picked) {
  const grow = Math.min(Math.max(3 / view.metresPerPx, 1), 2);
  const ends = lines.length > 3 * CROWD ? { lineCap: "square", lineJoin: "bevel" } : { lineCap: "round", lineJoin: "round" };
  const stroke = (some, colour, width) => {
    Object.assign(pen, { strokeStyle: view.colour(colour), lineWidth: grow * width, ...ends });
    for (const { points } of some) {
      pen.beginPath(); // One path for them all is many times slower to paint.
      for (const [x, y] of points) pen.lineTo(x, y);
      pen.stroke();
    }
  };
  stroke(lines.filter((line) => picked.has(line.key)), "ink", 9);
  [2, 2.4, 3.6, 4.6].forEach((width, code) => stroke(lines.filter((line) => line.code === code), `code-${code}`, width));
}

// Of the lines within reach of a point, the worst, and of those the nearest.
export function lineNear(lines, { x, y }, reach) {
  let best = { score: Infinity };
  for (const line of lines) {
    for (let at = 1; at < line.points.length; at++) {
      const [[ax, ay], [bx, by]] = [line.points[at - 1], line.points[at]];
      const along = ((x - ax) * (bx - ax) + (y - ay) * (by - ay)) / ((bx - ax) ** 2 + (by - ay) ** 2 || 1);
      const share = Math.min(Math.max(along, 0), 1);
      const apart = Math.hypot(ax + share * (bx - ax) - x, ay + share * (by - ay) - y);
      if (apart < reach && apart - 3 * line.code < best.score) best = { score: apart - 3 * line.code, line };
    }
  }
  return best.line;
}
