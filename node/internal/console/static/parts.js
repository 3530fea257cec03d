// The small pieces that pages share.
import {h, svg} from './dom.js';

// percent never rounds to all or nothing what is not.
export function percent(share) {
  if (share > 0 && share < 0.001) return '<0.1%';
  if (share > 0.99 && share < 1) return '>99%';
  return (100 * share).toFixed(share > 0 && share < 0.0995 ? 1 : 0) + '%';
}

const compact = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 3});
export const count = n => compact.format(n);
export const plural = (n, one, many = one + 's') => `${n.toLocaleString('en')} ${n === 1 ? one : many}`;
export const milliseconds = ms => ms < 1000 ? `${+ms.toFixed(ms < 10 ? 1 : 0)}\u00a0ms` : `${(ms / 1000).toFixed(1)} s`;
export const clock = time => new Date(time).toLocaleTimeString('en-GB');
export const sum = (list, of) => list.reduce((total, item) => total + of(item), 0);

export const queryLink = name => '#/queries/' + encodeURIComponent(name);

// share is a figure beside its bar, which only repeats it.
export const share = value => h('span', {class: 'share'},
  h('span', {}, percent(value)),
  svg('svg', {class: 'bar', 'aria-hidden': 'true'},
    svg('rect', {class: 'track', width: '100%', height: '100%'}),
    svg('rect', {class: 'fill', width: 100 * Math.min(value, 1) + '%', height: '100%'})));

const looks = {
  running: ['good', '●'], up: ['good', '●'], finished: ['quiet', '✓'], shedding: ['warn', '◐'], waiting: ['warn', '◐'],
  failed: ['bad', '✕'], unreachable: ['bad', '✕'], blocked: ['bad', '✕'], out: ['bad', '✕'],
};

export const toneOf = state => looks[state]?.[0] ?? 'quiet';
export const signOf = state => looks[state]?.[1] ?? '○';
export const badge = state => h('span', {class: 'badge ' + toneOf(state)}, h('span', {'aria-hidden': 'true'}, signOf(state)), ' ', state);

// A query whose sink takes no rows is running only in name.
export const stateOf = q => q.state === 'running' && q.sink_waiting ? 'waiting' : q.state;

// A SIC of 100% says nothing of a query that reads the wrong topic.
export const isUnfed = q => q.sources.every(source => source.offered === 0);

export const empty = (...children) => h('p', {class: 'empty'}, children);
export const panel = (id, title, body, ...tools) =>
  h('section', {id, 'aria-label': title}, h('div', {class: 'heading'}, h('h2', {}, title), tools), body);

// table takes each heading as a title, or as a title and its class.
export const table = (label, headings, rows) => h('div', {class: 'scroll', tabindex: 0, role: 'group', 'aria-label': label},
  h('table', {},
    h('thead', {}, h('tr', {}, headings.map(heading => {
      const [title, kind] = [heading].flat();
      return h('th', {scope: 'col', class: kind}, title);
    }))),
    h('tbody', {}, rows)));

// planOf draws an explanation in the order that rows flow: the fragments, then the merge.
export function planOf({fragments, notes = []}) {
  const step = ({name, sites, reason, plan}) => h('div', {class: 'step'},
    h('div', {}, h('strong', {}, name), ' at ', sites?.length ? sites.map(site => h('span', {class: 'chip'}, site)) : 'no site'),
    h('div', {class: 'quiet'}, reason),
    h('div', {class: 'tree'}, plan.trimEnd().split('\n').map(line =>
      h('div', {}, h('span', {class: 'indent'}, line.match(/^ */)[0]), h('span', {}, line.trimStart())))));
  return [
    h('div', {class: 'flow'},
      h('div', {class: 'steps'}, fragments.slice(0, -1).map(step)),
      h('div', {class: 'arrow', 'aria-hidden': 'true'}, '→'),
      step(fragments.at(-1))),
    notes.length > 0 && h('ul', {class: 'notes'}, notes.map(note => h('li', {}, note))),
  ];
}
