// Shows the one view that the address names, and keeps the runs that were unfolded through a reload.
{
  const views = [...document.querySelectorAll(".view")];
  const show = () => {
    const shown = views.find((view) => `#${view.dataset.anchor}` === location.hash) ?? views[0];
    for (const view of views) view.hidden = view !== shown;
    for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${shown.dataset.anchor}`;
  };
  show();
  addEventListener("hashchange", () => {
    show();
    drawAll();
    scrollTo(0, 0);
  });

  for (const run of document.querySelectorAll("details")) {
    run.open = history.state?.[run.id] ?? run.open;
    run.firstElementChild.onclick = () => history.replaceState({ ...history.state, [run.id]: !run.open }, "");
  }
}
