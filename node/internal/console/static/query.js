// One query: why its SIC is what it is, its history, its results and its plan.
import {get, queryPath} from './api.js';
import {chartOf} from './chart.js';
import {h, show} from './dom.js';
import {badge, count, empty, isUnfed, milliseconds, panel, percent, planOf, plural, share, stateOf, sum, table} from './parts.js';
import {resultsPanel} from './results.js';

const mostSources = 50;

function sourceRow(source) {
  const oddities = ['late', 'missed', 'malformed', 'withheld'].filter(kind => source[kind] > 0).map(kind => `, ${count(source[kind])} ${kind}`);
  return h('tr', {},
    h('th', {scope: 'row'}, source.site, h('span', {class: 'quiet'}, '.' + source.table)),
    h('td', {}, source.uncounted ? h('span', {class: 'quiet'}, 'not counted') : share(source.sic)),
    h('td', {class: 'why'}, source.reason || h('span', {class: 'quiet'}, source.uncounted ? 'a lookup table, or no longer read' : 'nothing is shed')),
    h('td', {class: 'wide quiet'}, `${count(source.kept)} of ${count(source.offered)}`, oddities));
}

function why(q) {
  const sources = [...q.sources].sort((a, b) => Boolean(a.uncounted) - Boolean(b.uncounted) || a.sic - b.sic);
  const counted = sources.filter(source => !source.uncounted).length, measured = q.state === 'running' || q.state === 'finished';
  const basis = counted > 1 ? `the mean of its ${counted} sources` : 'that of its one source';
  return [
    h('div', {class: 'verdict'},
      h('div', {class: 'big'}, measured ? percent(q.sic) : '–'),
      h('div', {},
        h('div', {class: q.state === 'failed' ? 'reason bad' : 'reason'}, q.reason || (!measured ? 'It is starting.' : isUnfed(q) ? 'No rows have come.' : 'It sees all of its input.')),
        measured && counted > 0 && h('div', {class: 'quiet'}, `SIC is the share of input kept in the last 10 seconds: ${basis}.`))),
    sources.length > 0 && table('Sources', ['Source', 'Kept', 'Why', ['Rows kept, in all', 'wide']], sources.slice(0, mostSources).map(sourceRow)),
    sources.length > mostSources && h('p', {class: 'note'}, `These are the worst ${mostSources} of ${plural(sources.length, 'source')}.`),
    q.warnings && h('ul', {class: 'notes'}, q.warnings.map(warning => h('li', {}, warning))),
  ];
}

const facts = q => [
  `home ${q.site}`, q.placement && q.placement.site !== q.site && `merged at ${q.placement.site}`,
  `lag ${milliseconds(q.lag_ms)}`, `${sum(q.sources, source => source.cpu).toFixed(3)} cores at its sources`,
].filter(Boolean).join(' · ');

export function queryPage(name) {
  const loading = () => h('div', {}, empty('Loading…'));
  const heading = h('div', {class: 'title'}, h('h1', {}, name)), absent = h('div');
  const reasons = loading(), chart = loading(), plan = loading(), sql = h('pre'), edit = h('a', {}, 'Edit');
  const results = resultsPanel(name);
  const panels = h('div', {class: 'stack'},
    h('div', {class: 'columns query'}, panel('why', 'SIC, and why', reasons), panel('history', 'SIC over time', chart)),
    results.element, panel('plan', 'Plan across sites', plan), panel('statement', 'SQL', sql, edit));
  const find = ({queries}) => queries.find(q => q.name.toLowerCase() === name.toLowerCase());
  let version, planned, columns, asking = false, wanted = false;

  async function ask(q) {
    const latest = q && q.sql + (q.state === 'failed');
    if (latest !== version) results.restart();
    version = latest;
    if (!q) return;
    const shape = JSON.stringify([version, q.placement?.site, q.sources.map(source => source.site)]);
    if (shape !== planned) {
      const explanation = await get(queryPath(name, 'plan'));
      show(plan, planOf(explanation));
      [planned, columns] = [shape, explanation.columns];
    }
    if (wanted) results.follow(columns, q.state === 'running');
    show(chart, chartOf(await get(queryPath(name, 'history'))));
  }

  return {
    title: name,
    element: h('div', {}, heading, absent, panels),
    update(state) {
      const q = find(state);
      panels.hidden = !q;
      show(absent, !q && empty(`${state.node.site} has no query of this name. It may have been dropped, or have its home at another site. `, h('a', {href: '#/'}, 'See all queries'), '.'));
      show(heading, h('h1', {}, q?.name ?? name), q && [badge(stateOf(q)), h('span', {class: 'quiet'}, facts(q))]);
      if (!q) return;
      show(reasons, why(q));
      show(sql, q.sql);
      edit.href = '#/sql?' + new URLSearchParams({sql: q.sql.replace(/^\s*CREATE\s+QUERY(\s+IF\s+NOT\s+EXISTS)?/i, 'CREATE OR REPLACE QUERY')});
    },
    async refresh(state) {
      wanted = true;
      if (asking) return;
      asking = true;
      await ask(find(state)).catch(error => {
        // A node that is down has its own notice, and what it last said stays.
        if (!error.status) return;
        show(chart, empty(error.message));
        if (planned) return;
        show(plan, empty(error.message));
        results.fail(error);
      });
      asking = false;
    },
    pause() {
      wanted = false;
      results.stop();
    },
  };
}
