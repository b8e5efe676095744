// Draws each chart in the page's theme, and again when the theme changes or the page is printed.
const root = document.documentElement;
const specs = new Map([...document.querySelectorAll(".chart")].map((chart) => [chart, chart.firstChild.textContent]));

function draw(chart) {
  const theme = getComputedStyle(root);
  const { data, layout } = JSON.parse(specs.get(chart), (_, value) =>
    typeof value === "string" && value.startsWith("var(--") ? theme.getPropertyValue(value.slice(4, -1)).trim() : value,
  );
  const house = layout.template.layout;
  if (matchMedia("(any-pointer: coarse)").matches) {
    // A finger scrolls the page; only a mouse zooms.
    house.dragmode = false;
    house.xaxis.fixedrange = house.yaxis.fixedrange = true;
  }
  chart.style.height = `${layout.height ?? house.height}px`;
  Plotly.newPlot(chart, data, layout, { responsive: true, displayModeBar: false });
  const finder = chart.previousElementSibling;
  if (finder?.matches(".finder")) {
    finder.oninput = () => pointAtStock(chart, finder);
    chart.on("plotly_restyle", finder.oninput); // a slider has moved the dots
    if (finder.querySelector("input").value) pointAtStock(chart, finder);
  }
}

function drawAll() {
  for (const chart of specs.keys()) if (!chart.closest("[hidden]")) draw(chart);
}

function pointAtStock(chart, finder) {
  const [input, output] = finder.querySelectorAll("input, output");
  const plain = (symbol) => symbol.trim().toUpperCase().replaceAll(".", "-");
  const wanted = plain(input.value);
  const { font, paper_bgcolor } = chart.layout.template.layout;
  const arrow = { name: "found", bgcolor: paper_bgcolor, bordercolor: font.color, arrowcolor: font.color, ax: 0, ay: -50 };
  const found = chart.data.flatMap(({ customdata = [], x, y, hovertext }) =>
    customdata.flatMap((symbol, i) => (plain(symbol) === wanted ? { ...arrow, x: x[i], y: y[i], text: hovertext[i] } : [])),
  );
  const labels = (chart.layout.annotations ?? []).filter(({ name }) => name !== arrow.name);
  Plotly.relayout(chart, { annotations: [...labels, ...found] });
  output.value = wanted && !found.length ? "is not on this map" : "";
}

drawAll();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
for (const event of ["beforeprint", "afterprint"]) {
  addEventListener(event, () => {
    root.classList.toggle("printing", event === "beforeprint");
    drawAll();
  });
}

const overflow = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    requestAnimationFrame(() => target.classList.toggle("overflows", target.scrollWidth > target.clientWidth + 1));
  }
});
for (const table of document.querySelectorAll(".scroll")) overflow.observe(table);
