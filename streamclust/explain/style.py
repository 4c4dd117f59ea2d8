"""The style sheets. `&` stands for our one class, so that a notebook's page stays as it is."""

_TABLES_AND_CHARTS = """
& { max-width: 980px; padding: 8px 16px; background: white; color: #22262b;
  font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; color-scheme: only light;
  -webkit-print-color-adjust: exact; print-color-adjust: exact; }
& figure { margin: 0; break-inside: avoid; }
& svg { display: block; width: 100%; height: auto; overflow: visible; }
& .line, & .line path { vector-effect: non-scaling-stroke; stroke-linejoin: round; }
& .scroll { overflow-x: auto; }
& table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; }
& th, & td { padding: 4px 8px; border-bottom: 1px solid #e3e5e8; text-align: right;
  white-space: nowrap; }
& th { border-color: #22262b; font-weight: 600; vertical-align: bottom; }
& tr { break-inside: avoid; }
& .left { text-align: left; white-space: normal; overflow-wrap: break-word; }
& .text { min-width: 6em; white-space: normal; overflow-wrap: anywhere; }
& .key { display: inline-block; box-sizing: border-box; min-width: 24px; padding: 0 4px;
  border: 3px solid; border-radius: 12px; background: white; font-size: 12px; line-height: 18px;
  text-align: center; white-space: nowrap; }
& .bar { position: relative; display: block; height: 8px; background: #eceef0; }
& .bar i { position: absolute; left: 0; height: 100%; }
& .bar u { position: absolute; top: -2px; bottom: -2px; width: 2px; margin-left: -1px;
  background: #22262b; box-shadow: 0 0 0 1px white; }
& .remark { margin: 6px 0; color: #555c64; font-size: 13px; }
& .warning { margin: 8px 0; padding: 8px 12px; border-left: 4px solid #e69f00; background: #fdf6e7;
  break-inside: avoid; }
& .chart { display: grid; grid-template-columns: auto minmax(0, 1fr); max-width: 900px;
  padding-right: 12px; font-size: 13px; break-inside: avoid; }
& .chart > b, & .chart > p { grid-column: 1 / 3; margin: 0 0 6px; }
& .legend { display: none; }
& .across { text-align: right; }
& .plot { position: relative; border: solid #b9bec4; border-width: 0 0 1px 1px; }
& .x, & .y { display: grid; color: #555c64; font-size: 12px; line-height: 16px;
  white-space: nowrap; }
& .x { grid-column: 2; margin: 2px 0; }
& .x span, & .y span { position: relative; grid-area: 1 / 1; }
& .x span { place-self: start; transform: translateX(-50%); }
& .y span { place-self: start end; padding-right: 5px; transform: translateY(-50%); }
& .label { position: absolute; display: flex; align-items: center; border-radius: 12px;
  background: #fffe; box-shadow: 0 0 0 1px white; font-weight: 600; white-space: nowrap;
  transform: translate(-50%, -50%); }
& .label span { padding: 2px 6px 2px 4px; font-size: 12px; line-height: 14px; }
& .label i { display: block; font-style: normal; }
& .label .key:only-child { min-width: 20px; padding: 0 2px; border-width: 2px; font-size: 11px;
  line-height: 16px; }
@media screen and (max-width: 740px) {
  & .wide { display: none; }
  & .chart > .legend { display: grid; gap: 4px; }
  & .label .key { min-width: 20px; padding: 0 2px; font-size: 11px; line-height: 14px; }
  & .chart .crowded span { writing-mode: vertical-rl; }
  & th, & td { padding: 4px 5px; }
}
"""

_REPORT = """
body& { margin: 24px auto 64px; }
& h1 { margin: 0 0 8px; font-size: 30px; line-height: 1.2; }
& h2 { margin: 40px 0 8px; font-size: 21px; break-after: avoid; }
& h2 + p { margin-top: 0; break-after: avoid; }
& h3 { margin: 24px 0 6px; font-size: 17px; break-after: avoid; }
& h4 { margin: 0; font-size: 14px; }
& a { color: inherit; text-decoration-color: #9aa0a7; text-underline-offset: 2px; }
& ul { margin: 6px 0; padding-left: 20px; }
& .lead { margin: 0 0 12px; font-size: 17px; }
& .full table { width: 100%; }
& .full .bar { width: 150px; }
& .full td:first-child:not(.named), & .full td.wide { width: 1%; }
& .long { max-height: 420px; border: 1px solid #d3d7db; overflow-y: auto; }
& .long th { position: sticky; top: 0; z-index: 1; background: white; }
& .card { margin: 16px 0; padding: 14px 18px; border: 1px solid #d3d7db; border-radius: 8px;
  border-top-width: 5px; break-inside: avoid; }
& .card header { display: flex; flex-wrap: wrap; gap: 0 16px; align-items: baseline;
  justify-content: space-between; }
& .card h3 { margin: 0; font-size: 19px; }
& .card h3 .key { vertical-align: 2px; }
& .card p { margin: 0; }
& .card header p b { font-size: 19px; }
& .plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(240px, 1fr));
  gap: 14px 30px; margin: 14px 0; font-size: 13px; }
& .plots:has(> :nth-child(4):last-child) {
  grid-template-columns: repeat(auto-fill, minmax(195px, 1fr)); }
& .plots h4 span, & .plots p span, & .spread { color: #555c64; font-size: 12px; font-weight: 400; }
& .plots p span { display: inline-block; white-space: pre; }
& .plots svg { height: 52px; margin-top: 4px; border-bottom: 1px solid #b9bec4; }
& .plots .x { font-size: 11px; }
& .plots .bar { margin: 1px 0 5px; }
& .all { fill: none; stroke: #22262b; stroke-width: 1.2; }
& .sample { display: inline-block; width: 18px; height: 10px; background: #7fb8d8; }
& .sample.all { border: solid #22262b; border-width: 1px 1px 0; background: none; }
& .rule { margin-top: 8px; padding: 6px 10px; border-radius: 4px; background: #f4f5f7; }
& .rule, & .kept { font-size: 14px; }
& .rule b, & .kept b { font-weight: 600; }
& .kept { margin-top: 8px; }
& .typical table { width: 100%; font-size: 13px; }
& .typical th, & .typical td { padding: 2px 0 2px 8px; }
& .typical th { border-color: #b9bec4; }
& .typical .left { padding-left: 0; color: #555c64; white-space: nowrap; }
& .prose { min-width: 170px; }
& .named.text { min-width: 14em; }
& td.named { width: 36%; }
& .tiles { display: grid; grid-template-columns: repeat(auto-fill, minmax(140px, 1fr)); gap: 14px;
  font-size: 13px; }
& .tiles svg { box-sizing: border-box; margin-bottom: 4px; border: 1px solid #d3d7db;
  overflow: hidden; }
& .tiles.few { grid-template-columns: repeat(auto-fill, minmax(max(140px, 28%), 1fr)); }
& .pairs { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 300px), 1fr));
  gap: 0 24px; max-width: 760px; }
& .compared td:first-child, & .compared th:first-child { position: sticky; left: 0;
  background: white; }
& .named { text-align: left; }
& .higher { background: #fbe3c0; }
& .lower { background: #d3e7f5; }
@media screen and (max-width: 740px) {
  body& { margin-top: 8px; padding: 8px 12px; }
  & h1 { font-size: 24px; }
  & .card { padding: 12px; }
  & .typical table { display: grid; grid-auto-flow: column; font-size: 11px;
    grid-template-columns: fit-content(38%); }
  & .typical thead, & .typical tbody, & .typical tr { display: contents; }
  & .typical th { padding-left: 0; border-color: #e3e5e8; font-weight: 400; text-align: left; }
  & .typical td, & .typical td.left { padding-left: 5px; text-align: right; }
  & .typical td, & .typical td.left, & .typical th { min-width: auto; white-space: normal; }
  & .typical tr > :not(.text) { overflow-wrap: normal; }
  & td.named, & td.named.text { width: 1%; min-width: 0; white-space: nowrap; }
}
@page { margin: 12mm; }
@media print {
  body& { margin: 0; padding: 0; max-width: none; zoom: .78; }
  & h2 { margin-top: 24px; }
  & a { text-decoration: none; }
  & .scroll, & .long { max-height: none; overflow: visible; }
  & .long th, & .compared td:first-child, & .compared th:first-child { position: static; }
  & .card { margin: 12px 0; padding: 10px 18px; }
  & .plots { gap: 8px 30px; margin: 10px 0; }
  & .plots svg { height: 44px; }
}
"""


def style_sheet(is_report: bool) -> str:
    return " ".join((_TABLES_AND_CHARTS + _REPORT * is_report).replace("&", ".streamclust").split())
