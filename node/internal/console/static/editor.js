// The SQL editor. A copy of the text lies under the text area, to number its lines and mark an error.
import {get, post} from './api.js';
import {h, show} from './dom.js';
import {empty, panel, planOf, queryLink} from './parts.js';

const mostTables = 100, mostPlans = 20;

const example = `CREATE TABLE readings (host VARCHAR, busy DOUBLE)
WITH (connector = 'generator', rate = 1000);

CREATE QUERY busiest AS
SELECT window_end, host, AVG(busy) AS busy, MARGIN(AVG(busy)) AS give_or_take
FROM TUMBLE(readings, _time, INTERVAL '1' SECOND)
GROUP BY window_start, window_end, host
ORDER BY busy DESC LIMIT 3;`;

// draft outlasts a visit to another page.
let draft = '';

// The node counts columns in characters, and a string in UTF-16 units.
const offsetOf = (line, column) => [...line].slice(0, column - 1).join('').length;

function marked(line, column) {
  const at = offsetOf(line, column), [word] = line.slice(at).match(/^[\p{L}\p{N}_]+|^./u) ?? [' '];
  return [line.slice(0, at), h('mark', {}, word), line.slice(at + word.length)];
}

function tablesOf(tables) {
  const byName = Map.groupBy(tables, table => table.name);
  if (!byName.size) return empty('No table is declared here or shared with this site.');
  return [
    [...byName].slice(0, mostTables).map(([name, copies]) => h('details', {open: byName.size <= 5 && ''},
      h('summary', {}, h('strong', {}, name), h('span', {class: 'quiet'}, ' at ' + copies.map(copy => copy.site).join(', '), copies.every(copy => copy.sink_only) && ', a sink')),
      h('pre', {}, copies[0].columns.map(column => `${column.name} ${column.type}`).join('\n')))),
    byName.size > mostTables && h('p', {class: 'note'}, `These are ${mostTables} of ${byName.size}. `, h('code', {}, 'weir tables'), ' lists all.'),
  ];
}

const explained = plans => plans.length === 0 ? empty('The statements are valid, and define no query. Nothing was changed.') : [
  plans.slice(0, mostPlans).map(plan => [h('h3', {}, plan.name), planOf(plan)]),
  plans.length > mostPlans && h('p', {class: 'note'}, `These are the first ${mostPlans} of ${plans.length} queries.`),
];

const deployed = ({changes, warnings = []}) => h('ul', {class: 'notes changes'},
  changes.map(({kind, name, action, sites, kept_state: kept}) => h('li', {},
    `${action} ${kind} `, kind === 'query' && action !== 'dropped' && action !== 'absent' ? h('a', {href: queryLink(name)}, name) : h('strong', {}, name),
    kept && ', with its state', sites && `, which reads ${sites.join(', ')}`)),
  warnings.map(warning => h('li', {class: 'warn'}, warning)));

export function editorPage(parameters) {
  let busy = false, listed = false, saving;
  const copy = h('div', {class: 'copy', 'aria-hidden': 'true'}), fault = h('div', {id: 'fault', role: 'alert'});
  const outcome = h('div', {'aria-live': 'polite'}, empty('Explain shows where each part would run, and changes nothing. Deploy applies all statements or none.'));
  const tables = h('div', {}, empty('Loading…'));
  const text = h('textarea', {
    'aria-label': 'SQL', 'aria-describedby': 'fault', spellcheck: 'false', autocapitalize: 'off', placeholder: 'CREATE QUERY name AS SELECT …',
    input: changed,
    keydown(event) {
      if (event.key !== 'Enter' || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      if (event.shiftKey) deploy(); else explain();
    },
  });
  const deployButton = h('button', {id: 'deploy', class: 'primary', click: deploy}, 'Deploy');
  const exampleButton = h('button', {id: 'example', click() { text.value = example; changed(); text.focus(); }}, 'Insert an example');

  function draw(error) {
    // The node's message goes on to quote the line, which here is in view.
    const message = error?.line ? error.message.split('\n')[0] : error?.message;
    show(copy, text.value.split('\n').map((line, i) => i + 1 === error?.line
      ? h('div', {class: 'wrong'}, marked(line, error.column), h('span', {class: 'callout'}, message.replace(/^line \d+, column \d+: /, '')))
      : h('div', {}, line)));
    show(fault, message);
    text.ariaInvalid = Boolean(error?.line);
    exampleButton.hidden = text.value !== '';
  }

  function changed() {
    draft = text.value;
    draw();
    // Browsers limit how often the address may change.
    clearTimeout(saving);
    saving = setTimeout(() => text.isConnected && history.replaceState(null, '', '#/sql?' + new URLSearchParams({sql: draft})), 400);
  }

  async function send(path, describe, doubt = '') {
    if (busy) return;
    const sql = text.value;
    busy = true;
    draw();
    show(outcome, empty('Working…'));
    try {
      show(outcome, describe(await post(path, sql)));
      listed = false;
    } catch (error) {
      show(outcome, empty(error.status < 500 || !doubt ? 'Nothing was changed.' : doubt));
      draw(text.value === sql ? error : {message: error.message});
      if (error.line && text.value === sql) point(error);
    }
    busy = false;
  }

  function point({line, column}) {
    const lines = text.value.split('\n');
    const at = lines.slice(0, line - 1).reduce((total, before) => total + before.length + 1, 0) + offsetOf(lines[line - 1] ?? '', column);
    text.focus({preventScroll: true});
    text.setSelectionRange(at, at);
    copy.querySelector('mark')?.scrollIntoView({block: 'center'});
  }

  function explain() { send('explanations', explained); }
  function deploy() { send('deployments', deployed, 'It may or may not have been applied. Deploying the same statements again is safe.'); }

  text.value = draft = parameters.get('sql') ?? draft;
  draw();
  return {
    title: 'SQL',
    element: h('div', {}, h('h1', {class: 'unseen'}, 'SQL'), h('div', {class: 'columns sql'},
      h('div', {class: 'stack'},
        panel('editor', 'Statements', [h('div', {class: 'editor'}, copy, text), fault],
          h('span', {class: 'quiet wide'}, 'Ctrl+Enter explains; with Shift, deploys'), exampleButton, h('button', {id: 'explain', click: explain}, 'Explain'), deployButton),
        panel('outcome', 'Outcome', outcome)),
      panel('tables', 'Tables', tables))),
    update: ({node}) => show(deployButton, `Deploy at ${node.site}`),
    refresh() {
      if (listed) return;
      listed = true;
      get('tables').then(list => show(tables, tablesOf(list)), () => { listed = false; });
    },
  };
}
