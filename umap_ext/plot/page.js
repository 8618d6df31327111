// Plotly draws the dots and is given only numbers and colours. Users' text becomes text nodes.

const MAX_LEGEND_ENTRIES = 500;
const MAX_TOOLTIP_LENGTH = 400;
const GREY = -1;
const FITTED = -2; // the rows of a background, which come after those that have codes
const MAX_DRAWN_ROWS = 30000;
const CELL_PIXELS = 2.5;
const DEBOUNCE_MS = 200;
const RESET = { name: "reset", title: "Show the whole map", icon: Plotly.Icons.home, click: reset };
const CONFIG = {
  responsive: true,
  scrollZoom: true,
  doubleClick: false,
  showTips: false,
  displaylogo: false,
  plotGlPixelRatio: Math.min(Math.max(devicePixelRatio, 1), 4),
  modeBarButtons: [["pan2d", "zoom2d", "zoomIn2d", "zoomOut2d", RESET, "toImage"]],
  toImageButtonOptions: { filename: "map", scale: 2 },
};

const byId = (id) => document.getElementById(id);
const [map, tip, legend, search] = ["map", "tip", "legend", "search"].map(byId);
const data = JSON.parse(byId("data").textContent);
byId("data").remove();

const order = unpack(data.order, Int32Array);
const ownCodes = unpack(data.codes, Int32Array);
const codes = new Int32Array(order.length).fill(FITTED);
codes.set(ownCodes);
const values = data.values && unpack(data.values, Float64Array);
const dimensions = data.dimensions.map((column) => unpack(column, Float32Array));
const flat = dimensions.length === 1;
if (flat) {
  dimensions.push(new Float32Array(order.length));
  order.forEach((row, place) => (dimensions[1][row] = (place * 0.618034) % 1));
}
const entries = legendEntries();
const extents = dimensions.map(extent);
let wanted; // the rows that pass the legend and the search
let shown; // those of them that plotly has
let home = true; // whether the next drawing shows the whole map
let waiting;

function unpack(text, Type) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let place = 0; place < bytes.length; place++) bytes[place] = letters.charCodeAt(place);
  return new Type(bytes.buffer);
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function dot(color) {
  const made = element("i");
  made.style.background = color;
  return made;
}

function whole(number) {
  return number.toLocaleString("en");
}

function rounded(number, digits) {
  return String(Number(number.toPrecision(digits)));
}

function colorOf(code) {
  if (code === FITTED) return data.background;
  return code === GREY ? data.grey : data.colors[code];
}

function nameOf(code) {
  if (code === FITTED) return "fitted map";
  return code === GREY ? (values ? "no value" : "unlabelled") : data.classes?.[code];
}

// The largest classes have an entry each, and the rest share one.
function legendEntries() {
  const sizes = new Map();
  for (const code of codes) sizes.set(code, (sizes.get(code) ?? 0) + 1);
  const entry = (name, color, members) => {
    const size = members.reduce((sum, code) => sum + sizes.get(code), 0);
    return { name, color, members, size, visible: true };
  };
  const largest = [...(data.classes ?? []).keys()].sort((one, other) => sizes.get(other) - sizes.get(one));
  const rest = largest.splice(MAX_LEGEND_ENTRIES);
  largest.sort((one, other) => one - other);
  const made = largest.map((code) => entry(nameOf(code), colorOf(code), [code]));
  if (rest.length) made.push(entry(`other labels (${whole(rest.length)})`, "none", rest));
  for (const code of [GREY, FITTED]) if (sizes.has(code)) made.push(entry(nameOf(code), colorOf(code), [code]));
  return made;
}

function showLegend() {
  for (const entry of entries) {
    const name = element("span", entry.name);
    entry.button = element("button", dot(entry.color), name, element("small", whole(entry.size)));
    entry.button.title = entry.name;
    entry.button.ariaPressed = true;
    entry.button.onclick = (event) => {
      entry.visible = !entry.visible;
      if (event.detail === 2) {
        const alone = entries.every((other) => other.visible === (other === entry));
        for (const other of entries) other.visible = alone || other === entry;
      }
      for (const other of entries) other.button.ariaPressed = other.visible;
      filter();
    };
    legend.append(entry.button);
  }
  byId("hint").hidden = !entries.length;
  if (data.bar) {
    const [strip, ...ends] = byId("bar").children;
    strip.style.background = `linear-gradient(to right, ${data.bar.colors})`;
    ends.forEach((end, side) => end.append(rounded(data.bar.span[side], 4)));
    byId("bar").hidden = false;
  }
}

function describe(row, longest) {
  const cut = (text) => (text.length > longest ? text.slice(0, longest) + "…" : text);
  const code = codes[row];
  const label = values && code >= 0 ? rounded(values[row], 10) : nameOf(code);
  const lines = label === undefined ? [] : [element("div", dot(colorOf(code)), element("b", cut(label)))];
  for (const [name, texts] of data.columns) {
    if (texts[row]) lines.push(element("div", name && element("small", `${name}: `), cut(texts[row])));
  }
  return code === FITTED ? lines : [...lines, element("small", `row ${row}`)];
}

function showTip({ points, event }) {
  tip.replaceChildren(...describe(shown[points[0].pointIndex], MAX_TOOLTIP_LENGTH));
  const beside = (at, size, room) => Math.max(0, at + 14 + size < room ? at + 14 : at - 14 - size);
  tip.style.left = `${beside(event.clientX, tip.offsetWidth, innerWidth)}px`;
  tip.style.top = `${beside(event.clientY, tip.offsetHeight, innerHeight)}px`;
}

function wantedRows() {
  const hidden = new Set(entries.flatMap((entry) => (entry.visible ? [] : entry.members)));
  const query = search.value.trim().toLowerCase();
  const holds = (text) => text?.toLowerCase().includes(query);
  const found = (row) => holds(nameOf(codes[row])) || data.columns.some(([, texts]) => holds(texts[row]));
  return order.filter((row) => !hidden.has(codes[row]) && (!query || found(row)));
}

function extent(positions) {
  const low = positions.reduce((one, other) => Math.min(one, other));
  const high = positions.reduce((one, other) => Math.max(one, other));
  const margin = (high - low) / 25 || 0.01;
  return [low - margin, high + margin];
}

// Cut a view into square cells of so many pixels. A row outside it has the cell -1.
function grid(axes, ranges, pixels) {
  const [width, height] = [map.clientWidth, map.clientHeight].map((side) => Math.ceil(side / pixels));
  const steps = [width, height].map((cells, side) => (ranges[side][1] - ranges[side][0]) / cells);
  const [stepX, stepY] = flat ? steps : steps.fill(Math.max(...steps));
  const [midX, midY] = ranges.map(([low, high]) => (low + high) / 2);
  const [across, up] = axes.map((number) => dimensions[number]);
  const cellOf = (row) => {
    const x = Math.floor((across[row] - midX) / stepX + width / 2);
    const y = Math.floor((up[row] - midY) / stepY + height / 2);
    return x >= 0 && x < width && y >= 0 && y < height ? y * width + x : -1;
  };
  const taken = new Uint8Array(width * height);
  const claim = (row) => {
    const cell = cellOf(row);
    const free = !taken[cell];
    taken[cell] = 1;
    return free;
  };
  return { cellOf, claim };
}

// Where rows are dense, keep the top one in each cell, so that drawing costs the same for any number of rows.
// Rows out of view are kept more sparsely, so that a pan shows something before the next drawing.
function rowsToDraw(axes, view) {
  const near = grid(axes, view, CELL_PIXELS);
  const far = grid(axes, axes.map((number) => extents[number]), 3 * CELL_PIXELS);
  const inView = wanted.reduce((count, row) => count + (near.cellOf(row) >= 0), 0);
  if (wanted.length <= MAX_DRAWN_ROWS) return { rows: wanted, inView };
  const onTop = (row) => (near.cellOf(row) < 0 ? far.claim(row) : inView <= MAX_DRAWN_ROWS || near.claim(row));
  return { rows: wanted.slice().reverse().filter(onTop).reverse(), inView };
}

function viewNow() {
  return [map.layout.xaxis.range, map.layout.yaxis.range];
}

async function draw() {
  const axes = ["across", "up"].map((id) => byId(id).selectedIndex);
  const [across, up] = axes.map((number) => dimensions[number]);
  const view = (home ? axes.map((number) => extents[number]) : viewNow()).map((range) => [...range]);
  home = false;
  wanted ??= wantedRows();
  const { rows, inView } = rowsToDraw(axes, view);
  shown = rows;
  const dots = {
    type: "scattergl",
    mode: "markers",
    hoverinfo: "none",
    x: Float32Array.from(shown, (row) => across[row]),
    y: Float32Array.from(shown, (row) => up[row]),
    marker: {
      size: Math.max(1.3 * CELL_PIXELS, Math.min(10, 45 / inView ** 0.25)),
      color: Array.from(shown, (row) => colorOf(codes[row])),
    },
  };
  const layout = {
    xaxis: { visible: false, range: view[0] },
    yaxis: { visible: false, range: view[1], scaleanchor: flat ? false : "x" },
    dragmode: "pan",
    hovermode: "closest",
    margin: { l: 0, r: 0, t: 28, b: 0 }, // the toolbar covers no dot
  };
  await Plotly.react(map, [dots], layout, CONFIG);
  const part = wanted.length < order.length ? `${whole(wanted.length)} of ` : "";
  byId("count").textContent = `${part}${whole(order.length)} ${order.length === 1 ? "row" : "rows"}`;
}

function filter() {
  wanted = undefined;
  drawSoon();
}

function reset() {
  home = true;
  drawSoon();
}

function drawSoon() {
  clearTimeout(waiting);
  waiting = setTimeout(draw, DEBOUNCE_MS);
}

["across", "up"].forEach((id, chosen) => {
  byId(id).append(...dimensions.map((_, number) => element("option", number + 1)));
  byId(id).selectedIndex = chosen;
  byId(id).onchange = reset;
});
byId("axes").hidden = dimensions.length === 2;
search.hidden = !data.columns.length && !data.classes?.length;
search.oninput = filter;
showLegend();
await draw();
map.on("plotly_relayouting", () => clearTimeout(waiting));
map.on("plotly_relayout", drawSoon);
map.on("plotly_doubleclick", reset);
map.on("plotly_hover", showTip);
map.on("plotly_unhover", () => tip.replaceChildren());
map.on("plotly_click", ({ points }) => {
  byId("pinned").replaceChildren(...describe(shown[points[0].pointIndex], Infinity));
});
