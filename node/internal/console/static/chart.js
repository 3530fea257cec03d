// A query's SIC over time. Positions are percentages, so that text keeps its size at any width.
import {h, svg} from './dom.js';
import {clock, empty, percent} from './parts.js';

const shortestSpan = 30_000;

export function chartOf({points, step_ms: step}) {
  if (points.length < 2) return empty('No history yet. The node notes a running query’s SIC every 2 seconds.');
  const times = points.map(point => Date.parse(point.time)), shares = points.map(point => point.sic);
  const end = times.at(-1), span = Math.max(end - times[0], shortestSpan);
  const runs = [];
  points.forEach(({sic}, i) => {
    if (i === 0 || times[i] - times[i - 1] > 3 * step) runs.push([]);
    runs.at(-1).push([(100 - 100 * (end - times[i]) / span).toFixed(2), (100 - 100 * sic).toFixed(2)]);
  });
  const least = percent(Math.min(...shares)), most = percent(Math.max(...shares));
  const words = `${least === most ? least : `Between ${least} and ${most}`} since ${clock(times[0])}`;
  return h('figure', {class: 'chart'},
    h('div', {class: 'levels', 'aria-hidden': 'true'}, ['100%', '50%', '0%'].map(level => h('span', {}, level))),
    svg('svg', {viewBox: '0 0 100 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': words},
      svg('path', {class: 'grid', d: 'M0 0H100M0 25H100M0 50H100M0 75H100M0 100H100'}),
      runs.map(run => [
        svg('polygon', {class: 'area', points: `${run[0][0]},100 ${run.join(' ')} ${run.at(-1)[0]},100`}),
        svg('polyline', {class: 'line', points: run.join(' ')}),
      ])),
    h('div', {class: 'times', 'aria-hidden': 'true'}, [span, span / 2, 0].map(ago => h('span', {}, clock(end - ago)))),
    h('figcaption', {class: 'quiet'}, words));
}
