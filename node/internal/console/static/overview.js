// The first page: the sites, and this site's queries with the worst first.
import {h, show} from './dom.js';
import {badge, empty, isUnfed, milliseconds, panel, percent, plural, queryLink, share, stateOf, table} from './parts.js';
import {sitesOf} from './sites.js';

const pageSize = 50;
const stateOrder = {failed: 0, waiting: 1, running: 2, starting: 3, finished: 4};
const byName = new Intl.Collator('en', {numeric: true}).compare;

// Whole percents keep rows from trading places over noise.
const rank = q => q.sic === 1 ? 101 : Math.round(100 * q.sic);
const worstFirst = (a, b) => stateOrder[stateOf(a)] - stateOrder[stateOf(b)] || rank(a) - rank(b) || byName(a.name, b.name);

const tile = (label, figure) => h('div', {}, h('dt', {}, label), h('dd', {}, figure));

function summary({queries, sites}) {
  const running = queries.filter(q => q.state === 'running');
  return [
    tile('Sites up', `${sites.filter(site => site.state === 'up').length} of ${sites.length}`),
    tile('Queries running', running.length.toLocaleString('en')),
    tile('Below 100% SIC', running.filter(q => q.sic < 1).length.toLocaleString('en')),
    tile('Failed', queries.filter(q => q.state === 'failed').length.toLocaleString('en')),
    tile('Worst SIC', running.length ? percent(running.reduce((least, q) => Math.min(least, q.sic), 1)) : '–'),
  ];
}

const row = q => h('tr', {},
  h('th', {scope: 'row'}, h('a', {href: queryLink(q.name)}, q.name)),
  h('td', {}, q.state === 'running' || q.state === 'finished' ? share(q.sic) : '–'),
  h('td', {class: 'why'}, h('div', {class: 'clamp'}, stateOf(q) !== 'running' && [badge(stateOf(q)), ' '],
    q.reason || q.state === 'running' && h('span', {class: 'quiet'}, isUnfed(q) ? 'no rows have come yet' : 'sees all of its input'))),
  h('td', {class: 'wide quiet'}, h('div', {class: 'clamp'}, [...new Set(q.sources.map(source => source.site))].join(', '))),
  h('td', {class: 'wide number quiet'}, milliseconds(q.lag_ms)));

export function overviewPage(parameters) {
  let state, number = Math.max(1, parseInt(parameters.get('page')) || 1), held = null;
  const site = parameters.get('site');
  const tiles = h('dl', {class: 'tiles'}), sites = h('div', {}, empty('Loading…')), list = h('div', {}, empty('Loading…'));
  const search = h('input', {
    type: 'search', 'aria-label': 'Search queries', placeholder: 'Search names and reasons  ( / )', value: parameters.get('q'),
    input: () => turnTo(1), keydown: event => event.key === 'Enter' && list.querySelector('tbody a')?.click(),
  });
  const range = h('span', {class: 'quiet'});
  const previous = h('button', {click: () => turnTo(number - 1)}, 'Previous'), next = h('button', {click: () => turnTo(number + 1)}, 'Next');
  const pager = h('div', {class: 'pager', hidden: ''}, range, previous, next);

  function turnTo(wanted) {
    number = wanted;
    held = null;
    const kept = new URLSearchParams(Object.entries({site, q: search.value, page: number > 1 && number}).filter(([, value]) => value));
    history.replaceState(null, '', '#/' + (kept.size ? '?' + kept : ''));
    if (state) drawList();
  }

  function matches() {
    const words = search.value.toLowerCase().split(/\s+/);
    return state.queries.filter(q => {
      const text = `${q.name} ${q.state} ${q.reason} ${q.sources.map(source => `${source.site}.${source.table}`).join(' ')}`.toLowerCase();
      return words.every(word => text.includes(word)) && (!site || q.sources.some(source => source.site === site));
    });
  }

  function drawList() {
    // Rows keep their places under the pointer and the focus.
    const place = q => held.get(q.name) ?? held.size;
    const found = matches().sort(held && list.querySelector('tbody:hover, tbody:focus-within') ? (a, b) => place(a) - place(b) : worstFirst);
    held = new Map(found.map((q, i) => [q.name, i]));
    const pages = Math.max(1, Math.ceil(found.length / pageSize));
    number = Math.min(number, pages);
    const first = (number - 1) * pageSize, shown = found.slice(first, first + pageSize);
    if (shown.length) show(list, table('Queries', ['Query', 'SIC', 'Why', ['Reads', 'wide'], ['Lag', 'wide number']], shown.map(row)));
    else if (state.queries.length) show(list, empty('No query matches.'));
    else show(list, empty(`No query has its home at ${state.node.site} yet. `, h('a', {href: '#/sql'}, 'Write one'), '.'));
    show(range, `${first + 1}–${first + shown.length} of ${plural(found.length, 'query', 'queries')}`);
    [pager.hidden, previous.disabled, next.disabled] = [pages === 1, number === 1, number === pages];
  }

  return {
    title: 'Overview',
    element: h('div', {}, h('h1', {class: 'unseen'}, 'Overview'), tiles, h('div', {class: 'columns overview'},
      panel('sites', 'Sites', sites),
      panel('queries', 'Queries, worst first', [list, pager, h('p', {class: 'note'}, 'SIC is the share of its input that a query saw in the last 10 seconds.')],
        site && h('a', {class: 'chip', href: '#/', 'aria-label': `Show all, not only those that read ${site}`}, `reading ${site} ✕`), search))),
    update(latest) {
      state = latest;
      show(tiles, summary(state));
      show(sites, sitesOf(state));
      drawList();
    },
  };
}
