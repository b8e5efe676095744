// A page that the daemon serves follows it, and says when it stops answering. A saved one says how old it is.
{
  const POLL = 5_000, PATIENCE = 15_000, FRESH = 45_000; // milliseconds
  const { drawn, daemon } = document.currentScript.dataset;
  const banner = document.getElementById("stale");

  const age = (since) => {
    const minutes = (Date.now() - since) / 60_000;
    if (minutes < 1) return "less than a minute ago";
    const [amount, unit] =
      minutes < 120 ? [minutes, "minute"] : minutes < 48 * 60 ? [minutes / 60, "hour"] : [minutes / 1440, "day"];
    return new Intl.RelativeTimeFormat("en").format(-Math.round(amount), unit);
  };
  const warn = (text) => {
    if (banner.textContent !== text) banner.textContent = text;
    banner.hidden = !text;
    document.title = text ? "Stale: Kellybot" : "Kellybot";
  };
  const stale = (why) => `This page is stale: ${why}. It was drawn ${age(Date.parse(drawn))}.`;

  const followDaemon = async () => {
    try {
      const health = await (await fetch("healthz", { signal: AbortSignal.timeout(PATIENCE) })).json();
      if (health.drawn && health.drawn !== drawn && !document.hidden) location.reload();
      const isDrawing = health.drawing && health.status !== "stuck";
      warn(isDrawing ? "" : `${stale("the daemon cannot keep it up to date")} ${health.detail}`);
    } catch {
      warn(`${stale("the daemon does not answer, so it may have stopped trading")} Check it with: kellybot health`);
    }
    document.documentElement.classList.toggle("stale", !banner.hidden);
    setTimeout(followDaemon, POLL);
  };
  const watchAge = () => {
    if (Math.abs(Date.now() - Date.parse(drawn)) > FRESH) {
      warn(
        `This page may be stale: it is a saved copy, drawn ${age(Date.parse(drawn))}, and cannot tell whether the ` +
          "daemon still runs. Open the daemon's address, or check it with: kellybot health",
      );
    }
    setTimeout(watchAge, POLL);
  };
  daemon !== undefined && location.protocol.startsWith("http") ? setTimeout(followDaemon, POLL) : watchAge();
}
