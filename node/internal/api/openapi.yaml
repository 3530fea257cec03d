openapi: 3.1.0
info:
  title: weir
  version: "1"
  description: |
    The HTTP API of a weir node. Any node of a site answers any call.

    A node with no token answers only programs on its own machine. With one, every route but `/readyz` needs it.
    A request that another site's web page had a browser send is refused.

    Later releases may add fields, and values to an enum. Integers have up to 64 bits, and are written with all their digits.
servers:
  - url: /
security:
  - {}
  - bearer: []
  - basic: []
paths:
  /readyz:
    get:
      operationId: ready
      summary: Whether the node has joined and takes deployments.
      security: []
      responses:
        "200":
          description: Success.
          content:
            text/plain: {schema: {type: string}}
        "503": {$ref: "#/components/responses/Error", description: It is starting or stopping.}
        default: {$ref: "#/components/responses/Error"}
  /metrics:
    get:
      operationId: metrics
      summary: This node's metrics, for Prometheus.
      responses:
        "200":
          description: Success.
          content:
            text/plain: {schema: {type: string}}
        default: {$ref: "#/components/responses/Error"}
  /v1/openapi.yaml:
    get:
      operationId: describe
      summary: This document.
      responses:
        "200":
          description: Success.
          content:
            application/yaml: {}
        default: {$ref: "#/components/responses/Error"}
  /v1/deployments:
    post:
      operationId: deploy
      summary: "Applies statements, all or none. The same ones twice change nothing."
      requestBody:
        required: true
        content:
          text/plain: {schema: {type: string, description: "SQL statements, up to 16 MiB."}}
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Deployment"}}
        "400": {$ref: "#/components/responses/Error", description: "The SQL is wrong, at line and column."}
        default: {$ref: "#/components/responses/Error"}
  /v1/explanations:
    post:
      operationId: explain
      summary: "Plans statements, and changes nothing."
      requestBody:
        required: true
        content:
          text/plain: {schema: {type: string, description: "SQL statements, up to 16 MiB."}}
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Explanation"}}}
        "400": {$ref: "#/components/responses/Error", description: "The SQL is wrong, at line and column."}
        default: {$ref: "#/components/responses/Error"}
  /v1/queries:
    get:
      operationId: listQueries
      summary: "The queries whose home is this site, by name."
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Query"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/queries/{name}:
    delete:
      operationId: dropQuery
      summary: "Stops a query at every site, and frees its state."
      parameters:
        - {$ref: "#/components/parameters/query"}
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Deployment"}}
        "404": {$ref: "#/components/responses/Error", description: There is no such query.}
        default: {$ref: "#/components/responses/Error"}
  /v1/queries/{name}/plan:
    get:
      operationId: explainQuery
      summary: "A query's columns and fragments, where they run and why."
      parameters:
        - {$ref: "#/components/parameters/query"}
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Explanation"}}
        "404": {$ref: "#/components/responses/Error", description: There is no such query.}
        default: {$ref: "#/components/responses/Error"}
  /v1/queries/{name}/history:
    get:
      operationId: getHistory
      summary: A query's SIC over the last ten minutes on its present node.
      parameters:
        - {$ref: "#/components/parameters/query"}
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {$ref: "#/components/schemas/History"}}
        "404": {$ref: "#/components/responses/Error", description: There is no such query.}
        default: {$ref: "#/components/responses/Error"}
  /v1/queries/{name}/results:
    get:
      operationId: streamResults
      summary: "Streams a query's results, until it ends or the client goes."
      description: |
        Each row has the selected columns, then `_sic`, `_missing` if a site was missing (but not in CSV), and `_seq`, which rises by one a row.

        To resume with no gap and no repeat, drop any row that was cut short, and ask again with `from` set to `Weir-Seq` plus
        the number of whole rows read, `generation` set to `Weir-Generation`, and `header=false`.

        | how the answer ends | meaning |
        | --- | --- |
        | With no trailer | The query has finished. |
        | With the trailer `Weir-Error` alone | It failed or was dropped. The trailer has the reason, URL-encoded. |
        | With `Weir-Resume: true` as well, or by breaking off | Resuming may work. |
      parameters:
        - {$ref: "#/components/parameters/query"}
        - {$ref: "#/components/parameters/from"}
        - {$ref: "#/components/parameters/last"}
        - {$ref: "#/components/parameters/generation"}
        - {name: format, in: query, schema: {type: string, enum: [jsonl, csv, table], default: jsonl}, description: CSV and tables are sent as text/plain.}
        - {name: header, in: query, schema: {type: boolean, default: true}, description: Whether CSV and tables begin with the names of the columns.}
        - {name: formula_guard, in: query, schema: {type: boolean, default: true}, description: Whether CSV text that a spreadsheet would run gets a leading apostrophe.}
      responses:
        "200":
          description: The rows.
          headers:
            Weir-Seq: {$ref: "#/components/headers/Seq"}
            Weir-Generation: {$ref: "#/components/headers/Generation"}
            Trailer: {schema: {type: string}, description: Announces Weir-Error and Weir-Resume.}
          content:
            application/jsonl: {}
            text/plain: {schema: {type: string}}
        "404": {$ref: "#/components/responses/Error", description: There is no such query.}
        "409": {$ref: "#/components/responses/Error", description: "The query was replaced or restored, so its results do not go on."}
        "410": {$ref: "#/components/responses/Error", description: Those rows are no longer kept.}
        default: {$ref: "#/components/responses/Error"}
  /v1/queries/{name}/events:
    get:
      operationId: streamEvents
      summary: Streams a query's results as server-sent events.
      description: |
        Each row is an unnamed event, with the row's JSON as its data and `GENERATION:SEQ` as its id. An `EventSource` resumes by itself.

        The event `end` says that no more will come. Its data is `{}` if the query has finished, and otherwise an Error.
      parameters:
        - {$ref: "#/components/parameters/query"}
        - {$ref: "#/components/parameters/from"}
        - {$ref: "#/components/parameters/last"}
        - {$ref: "#/components/parameters/generation"}
        - {name: Last-Event-ID, in: header, schema: {type: string, pattern: "^[0-9]+:[0-9]+$"}, description: "Goes on after this row, whatever the other parameters say."}
      responses:
        "200":
          description: The events.
          headers:
            Weir-Seq: {$ref: "#/components/headers/Seq"}
            Weir-Generation: {$ref: "#/components/headers/Generation"}
          content:
            text/event-stream: {}
        "404": {$ref: "#/components/responses/Error", description: There is no such query.}
        "409": {$ref: "#/components/responses/Error", description: "The query was replaced or restored, so its results do not go on."}
        "410": {$ref: "#/components/responses/Error", description: Those rows are no longer kept.}
        default: {$ref: "#/components/responses/Error"}
  /v1/tables:
    get:
      operationId: listTables
      summary: "This site's tables, and those shared with it."
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Table"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/tables/{name}:
    post:
      operationId: postRows
      summary: Adds rows to an http table.
      parameters:
        - {name: name, in: path, required: true, schema: {type: string}, description: The table.}
        - {name: Idempotency-Key, in: header, schema: {type: string}, description: "Names the post, so that it can be sent again and count once."}
        - {name: Content-Encoding, in: header, schema: {type: string, enum: [identity, gzip]}, description: How the body is compressed.}
      requestBody:
        required: true
        content:
          application/jsonl: {}
          application/json: {}
          text/csv: {schema: {type: string}}
          text/plain: {schema: {type: string}}
      responses:
        "200":
          description: "The rows are on disk, or counted as shed."
          content:
            application/json: {schema: {$ref: "#/components/schemas/Receipt"}}
        "400": {$ref: "#/components/responses/Error", description: A row is malformed.}
        "404": {$ref: "#/components/responses/Error", description: There is no such table.}
        "413": {$ref: "#/components/responses/Error", description: "The post is over 16 MiB, or over the table's retention_size."}
        "415": {$ref: "#/components/responses/Error", description: The Content-Encoding is not known.}
        "422": {$ref: "#/components/responses/Error", description: The key was used for another body.}
        "503": {$ref: "#/components/responses/Error", description: "Try again, with the same key."}
        "507": {$ref: "#/components/responses/Error", description: There is no room.}
        default: {$ref: "#/components/responses/Error"}
  /v1/functions:
    get:
      operationId: listFunctions
      summary: Users' own functions and operators.
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Function"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/modules:
    post:
      operationId: addModule
      summary: "Takes a WebAssembly module, which CREATE FUNCTION at this node can name by its hash for two minutes."
      requestBody:
        required: true
        content:
          application/wasm: {}
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Module"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sites:
    get:
      operationId: listSites
      summary: "The federation, as this site sees it."
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Site"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sites/{name}:
    post:
      operationId: decide
      summary: Changes how this site deals with another.
      parameters:
        - {name: name, in: path, required: true, schema: {type: string}, description: The site.}
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Decision"}}
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Decision"}}
        "404": {$ref: "#/components/responses/Error", description: There is no such site.}
        default: {$ref: "#/components/responses/Error"}
  /v1/invitations:
    post:
      operationId: invite
      summary: "Makes a token with which sites join the federation, or nodes this site."
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Invitation"}}
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Invitation"}}
        "400": {$ref: "#/components/responses/Error", description: No token can have these terms.}
        "403": {$ref: "#/components/responses/Error", description: "Inviting nodes needs the API token, or weir invite on the node's machine."}
        default: {$ref: "#/components/responses/Error"}
  /v1/leave:
    post:
      operationId: leave
      summary: Takes this site out of its federation.
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Departure"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/node:
    get:
      operationId: getNode
      summary: The node that answers.
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Self"}}
        default: {$ref: "#/components/responses/Error"}
    patch:
      operationId: configureNode
      summary: Changes the node's shedder until it is next started.
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Settings"}}
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Self"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/nodes:
    get:
      operationId: listNodes
      summary: This site's nodes.
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Node"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/nodes/{id}:
    delete:
      operationId: removeNode
      summary: Takes a node out of this site.
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}, description: "Its ID, or enough of the start or end of it."}
        - {name: force, in: query, schema: {type: boolean, default: false}, description: Removes it even if state is lost with it.}
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Node"}}
        "404": {$ref: "#/components/responses/Error", description: There is no such node.}
        default: {$ref: "#/components/responses/Error"}
  /v1/scaling:
    get:
      operationId: getScaling
      summary: "The site's workers, and its recent scaling decisions."
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Scaling"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/policy:
    get:
      operationId: getPolicy
      summary: What this site allows its guests.
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Policy"}}
        default: {$ref: "#/components/responses/Error"}
    patch:
      operationId: setPolicy
      summary: "Changes some keys of the policy, all or none."
      requestBody:
        required: true
        content:
          application/json: {schema: {type: object, additionalProperties: {type: [string, number, boolean]}}}
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Policy"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/guests:
    get:
      operationId: listGuests
      summary: What other sites run here.
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Guest"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/guests/log:
    get:
      operationId: listAdmissions
      summary: "What this site has admitted, refused and stopped, oldest first."
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Admission"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/rollouts:
    get:
      operationId: listRollouts
      summary: "This site's rollouts, oldest first."
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Rollout"}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: rollOut
      summary: "Has managed sites apply statements, and does not wait for them."
      parameters:
        - {name: sites, in: query, required: true, schema: {type: string}, description: "A pattern of names, such as box-*."}
      requestBody:
        required: true
        content:
          text/plain: {schema: {type: string, description: "SQL statements, up to 16 MiB."}}
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Rollout"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/rollouts/{id}:
    delete:
      operationId: cancelRollout
      summary: Keeps a rollout from the sites that have yet to get it.
      parameters:
        - {name: id, in: path, required: true, schema: {type: integer}, description: The rollout.}
      responses:
        "200":
          description: Success.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Rollout"}}
        "404": {$ref: "#/components/responses/Error", description: There is no such rollout.}
        default: {$ref: "#/components/responses/Error"}
  /v1/backup:
    get:
      operationId: backUp
      summary: "Streams a backup of the site, which holds the site's key."
      responses:
        "200":
          description: Success.
          content:
            application/octet-stream: {}
        "403": {$ref: "#/components/responses/Error", description: "It needs the API token, or weir backup on the node's machine. No browser gets one."}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    basic: {type: http, scheme: basic, description: "The token is the password, with any name."}
  parameters:
    query: {name: name, in: path, required: true, schema: {type: string}, description: "The query, in any letter case."}
    from: {name: from, in: query, schema: {type: integer, format: int64, minimum: 0}, description: "The _seq to start at, or 0 for the oldest that is kept. By default a live query starts at its next row, and a finite one at its oldest."}
    last: {name: last, in: query, schema: {type: integer, minimum: 1}, description: "Without from, starts this many rows back."}
    generation: {name: generation, in: query, schema: {type: string}, description: Only results of this generation will do.}
  headers:
    Seq: {required: true, schema: {type: integer, format: int64}, description: The _seq of the first row.}
    Generation: {required: true, schema: {type: string}, description: Changes when the query starts afresh or is restored.}
  responses:
    Error:
      description: "400: the request is wrong. 401, 403: it is not allowed. 404: there is no such thing. 413: the body is over 16 MiB. 422: it cannot be done. 503: try again. 507: there is no room."
      content:
        application/json: {schema: {$ref: "#/components/schemas/Error"}}
  schemas:
    Admission:
      description: "So many decisions that were alike, from time to last."
      type: object
      required: [time, last, count, site, verdict]
      properties:
        time: {type: string, format: date-time}
        last: {type: string, format: date-time}
        count: {type: integer, format: int64}
        site: {type: string}
        node: {type: string}
        query: {type: string}
        table: {type: string}
        verdict: {type: string, enum: [admitted, refused, stopped, disconnected]}
        reason: {type: string}
    Change:
      description: What one statement did.
      type: object
      required: [kind, name, action]
      properties:
        kind: {type: string, enum: [table, view, query, function]}
        name: {type: string}
        action: {type: string, enum: [created, replaced, unchanged, dropped, absent]}
        kept_state: {type: boolean, description: The query goes on from the one that it replaces.}
        sites: {type: array, items: {type: string}}
    Checkpoint:
      description: A query's checkpoints since it started on its node.
      type: object
      required: [age_ms, bytes, stall_ms, count, restore_ms, total_bytes, received_bytes, state_bytes]
      properties:
        age_ms: {type: integer, format: int64}
        bytes: {type: integer, format: int64}
        stall_ms: {type: integer, format: int64}
        count: {type: integer, format: int64}
        restore_ms: {type: integer, format: int64}
        total_bytes: {type: integer, format: int64}
        received_bytes: {type: integer, format: int64}
        state_bytes: {type: integer, format: int64}
    Column:
      type: object
      required: [name, type]
      properties:
        name: {type: string}
        type: {type: string}
        margin_of: {type: string, description: The result column whose MARGIN this one is.}
    Decision:
      type: object
      required: [action]
      properties:
        action: {type: string, enum: [approve, block, unblock, remove]}
        invited: {type: string, enum: [keep, remove], description: "With remove, what becomes of the sites that it invited."}
    Departure:
      type: object
      required: [heard]
      properties:
        heard: {type: boolean, description: False if no other site could be reached.}
    Deployment:
      type: object
      required: [changes]
      properties:
        changes: {type: array, items: {$ref: "#/components/schemas/Change"}}
        warnings: {type: array, items: {type: string}}
        trace_id: {type: string}
    Error:
      type: object
      required: [error]
      properties:
        error: {type: string}
        line: {type: integer, description: "From 1, if the fault is in SQL."}
        column: {type: integer, description: "From 1, in characters."}
    Estimate:
      description: What the queueing model expects of a query at one site.
      type: object
      required: [site, response_ms]
      properties:
        site: {type: string}
        response_ms: {type: number}
        watts: {type: number}
        overloaded: {type: boolean}
    Explanation:
      type: object
      required: [name, columns, fragments]
      properties:
        name: {type: string}
        columns: {type: array, items: {$ref: "#/components/schemas/Column"}}
        fragments: {type: array, items: {$ref: "#/components/schemas/Fragment"}}
        notes: {type: array, items: {type: string}}
        placement: {$ref: "#/components/schemas/Placement"}
    Figures:
      description: What a scaling policy saw.
      type: object
      required: [serving, booting, rate, demand, used, busiest, shed, backlog_ms, state_bytes]
      properties:
        serving: {type: integer}
        booting: {type: integer}
        rate: {type: number, description: The rows offered each second.}
        demand: {type: number, description: The cores that keeping them all would take.}
        used: {type: number, description: "The mean share of a node's CPU budget, from 0 to 1."}
        busiest: {type: number, description: The highest such share.}
        shed: {type: number, description: "The share of rows, from 0 to 1."}
        backlog_ms: {type: integer, format: int64}
        state_bytes: {type: integer, format: int64}
        bottleneck: {type: string}
    Fragment:
      description: "A part of a query's plan, where it runs, and why there."
      type: object
      required: [name, sites, reason, plan]
      properties:
        name: {type: string}
        sites: {type: [array, "null"], items: {type: string}}
        reason: {type: string}
        plan: {type: string}
    Function:
      type: object
      required: [name, kind, takes, gives, language]
      properties:
        name: {type: string}
        kind: {type: string, enum: [scalar, aggregate, operator]}
        takes: {type: array, items: {type: string}}
        gives: {type: array, items: {type: string}}
        language: {type: string, enum: [native, wasm]}
        module: {type: string}
        queries: {type: array, items: {type: string}}
    Guest:
      description: What one other site runs on one node.
      type: object
      required: [site, node, cpu, memory_bytes, backlog_bytes, fragments]
      properties:
        site: {type: string}
        node: {type: string}
        cpu: {type: number, description: "Cores, over the last few seconds."}
        memory_bytes: {type: integer, format: int64}
        backlog_bytes: {type: integer, format: int64}
        held_by: {type: string, description: The keys of the policy that have just held it down.}
        fragments: {type: array, items: {$ref: "#/components/schemas/GuestFragment"}}
    GuestFragment:
      type: object
      required: [query, table, aggregates, cut_off, offered, kept, cpu_seconds, memory_bytes, backlog_bytes]
      properties:
        query: {type: string}
        table: {type: string}
        aggregates: {type: boolean}
        merges: {type: boolean}
        cut_off: {type: boolean}
        offered: {type: integer, format: int64}
        kept: {type: integer, format: int64}
        cpu_seconds: {type: number}
        memory_bytes: {type: integer, format: int64}
        backlog_bytes: {type: integer, format: int64}
    Guests:
      description: What a node runs and keeps for one site.
      type: object
      required: [site, fragments, cut_off, backlog_bytes]
      properties:
        site: {type: string}
        fragments: {type: integer}
        cut_off: {type: integer}
        backlog_bytes: {type: integer, format: int64}
    History:
      type: object
      required: [points, step_ms]
      properties:
        points: {type: array, items: {$ref: "#/components/schemas/Point"}, description: Oldest first. There are none for times at which it was not running.}
        step_ms: {type: integer, format: int64}
    Instance:
      description: The part of an operator that has some of its 128 key groups.
      type: object
      required: [node, key_groups, bytes]
      properties:
        node: {type: string}
        key_groups: {type: integer}
        bytes: {type: integer, format: int64, description: The size of its state.}
    Invitation:
      type: object
      required: [uses]
      properties:
        uses: {type: integer, minimum: 1}
        node: {type: boolean, description: "Invites nodes into this site, and not sites into the federation."}
        expires_seconds: {type: integer, format: int64, description: A day if it is left out.}
        replace: {type: string, description: A site whose name the newcomer takes over.}
        token: {type: string, description: Only in the answer.}
    Module:
      type: object
      required: [sha256]
      properties:
        sha256: {type: string}
    Node:
      type: object
      required: [id, role, cpu_budget, cpu_used, state]
      properties:
        id: {type: string}
        role: {type: string, enum: [leader, follower, worker]}
        cpu_budget: {type: number, description: Cores.}
        cpu_used: {type: number, description: Cores.}
        state: {type: string, enum: [up, unreachable]}
        address: {type: string}
    Operator:
      description: One of a query's keyed operators.
      type: object
      required: [kind, instances, true_rate, selectivity, moves]
      properties:
        kind: {type: string}
        instances: {type: array, items: {$ref: "#/components/schemas/Instance"}}
        true_rate: {type: number, description: The rows that it takes in a second of useful time.}
        selectivity: {type: number, description: The rows that it gives for each that it takes.}
        moves: {type: integer}
        moving: {type: boolean}
        bottleneck: {type: string}
    Placement:
      description: "Where a query's sources are merged, and why there."
      type: object
      required: [site, reason, moves]
      properties:
        site: {type: string}
        reason: {type: string}
        moves: {type: integer}
        estimates: {type: array, items: {$ref: "#/components/schemas/Estimate"}}
    Point:
      type: object
      required: [time, sic]
      properties:
        time: {type: string, format: date-time}
        sic: {type: number}
    Policy:
      type: object
      required: [admit, guest_cpu, all_guests_cpu, guest_memory, guest_disk, guest_weight, guest_min_sic, guest_exact, guest_compute, guest_code]
      properties:
        admit: {type: string, enum: [invited, approved]}
        guest_cpu: {type: number}
        all_guests_cpu: {type: number}
        guest_memory: {type: [number, string], description: "A share from 0 to 1, or a size such as 256MB."}
        guest_disk: {type: [number, string], description: "A share from 0 to 1, or a size such as 256MB."}
        guest_weight: {type: number}
        guest_min_sic: {type: number}
        guest_exact: {type: boolean}
        guest_compute: {type: boolean}
        guest_code: {type: boolean}
    Query:
      type: object
      required: [name, site, state, sic, lag_ms, reason, sources, sql]
      properties:
        name: {type: string}
        site: {type: string}
        state: {type: string, enum: [starting, running, finished, failed]}
        sic: {type: number, description: "The share of its input that it saw in the last 10 seconds: the mean over its sources."}
        lag_ms: {type: integer, format: int64, description: How long after its window could close the latest result came.}
        reason: {type: string, description: "Why SIC is below 1, rows were left out, or it failed. Empty when all is well."}
        sink_waiting: {type: boolean, description: "Its sink takes no rows for now, and reason says why."}
        sources: {type: array, items: {$ref: "#/components/schemas/Source"}}
        warnings: {type: array, items: {type: string}}
        sql: {type: string}
        placement: {$ref: "#/components/schemas/Placement"}
        node: {type: string, description: The node that runs it.}
        backup: {type: string, description: The node with the second copy of its state.}
        checkpoint: {$ref: "#/components/schemas/Checkpoint"}
        operators: {type: array, items: {$ref: "#/components/schemas/Operator"}}
    Receipt:
      type: object
      required: [rows, duplicate]
      properties:
        rows: {type: integer, format: int64}
        duplicate: {type: boolean, description: "A post with the same key had been taken, and this one changed nothing."}
    Rollout:
      type: object
      required: [id, pattern, created, applied, pending, failed, not_managed, sites, sql]
      properties:
        id: {type: integer, format: int64}
        pattern: {type: string}
        created: {type: string, format: date-time}
        action: {type: string, enum: [created, unchanged, retried, cancelled], description: Only in the answer to a change.}
        applied: {type: integer}
        pending: {type: integer}
        failed: {type: integer}
        not_managed: {type: integer}
        sites: {type: array, items: {$ref: "#/components/schemas/RolloutSite"}}
        sql: {type: string}
    RolloutSite:
      type: object
      required: [name, state]
      properties:
        name: {type: string}
        state: {type: string, enum: [applied, pending, failed, not managed]}
        reason: {type: string}
    Scaling:
      type: object
      required: [node, provider, policy, min_nodes, max_nodes, spare_nodes, wanted, reason, workers, events]
      properties:
        node: {type: string, description: The node that calls the provider. Empty if none does now.}
        provider: {type: string, description: Empty if the site has never had one.}
        policy: {type: string}
        min_nodes: {type: integer}
        max_nodes: {type: integer}
        spare_nodes: {type: integer}
        wanted: {type: integer, description: How many nodes should serve.}
        reason: {type: string}
        figures: {$ref: "#/components/schemas/Figures"}
        workers: {type: array, items: {$ref: "#/components/schemas/Worker"}}
        events: {type: array, items: {$ref: "#/components/schemas/ScalingEvent"}}
    ScalingEvent:
      type: object
      required: [time, kind, reason]
      properties:
        time: {type: string, format: date-time}
        kind: {type: string, enum: [decision, joined, stopped, failure]}
        reason: {type: string}
        worker: {type: string}
        from: {type: integer, description: The nodes that served or were booting before a decision.}
        to: {type: integer, description: The nodes that should serve after it.}
        figures: {$ref: "#/components/schemas/Figures"}
    Self:
      type: object
      required: [id, role, cpu_budget, cpu_used, state, site, shedder, cpu_fixed, cpu_decoding, cpu_seconds, memory_bytes, guests]
      properties:
        id: {type: string}
        role: {type: string, enum: [leader, follower, worker]}
        cpu_budget: {type: number, description: Cores.}
        cpu_used: {type: number, description: Cores.}
        state: {type: string, enum: [up, unreachable]}
        address: {type: string}
        site: {type: string}
        shedder: {type: string}
        cpu_fixed: {type: number, description: The cores that shedding cannot save.}
        cpu_decoding: {type: number, description: The cores that go to decoding live rows.}
        cpu_seconds: {type: number, description: Over the process's whole life.}
        memory_bytes: {type: integer, format: int64, description: What the process holds.}
        guests: {type: array, items: {$ref: "#/components/schemas/Guests"}}
    Settings:
      type: object
      required: [shedder]
      properties:
        shedder: {type: string}
    Site:
      type: object
      required: [name, state, nodes]
      properties:
        name: {type: string}
        state: {type: string, enum: [up, unreachable, pending, blocked, out]}
        nodes: {type: [array, "null"], items: {$ref: "#/components/schemas/Node"}}
        key: {type: string}
        inviter: {type: string, description: The site that admitted it.}
        link: {type: string, enum: [direct, relayed]}
        round_trip_ms: {type: number}
        clock_offset_ms: {type: integer, format: int64, description: Positive for a clock that is ahead.}
        reason: {type: string}
    Source:
      description: "One table at one site, as a query reads it. Row counts cover the query's whole life."
      type: object
      required: [site, table, offered, kept, shed, late, missed, malformed, cpu, sic, resent, reread]
      properties:
        site: {type: string}
        table: {type: string}
        offered: {type: integer, format: int64}
        kept: {type: integer, format: int64}
        shed: {type: integer, format: int64}
        late: {type: integer, format: int64, description: Kept rows that came after their own source's watermark.}
        missed: {type: integer, format: int64, description: Kept rows that reached the home after its wait.}
        malformed: {type: integer, format: int64}
        cpu: {type: number, description: "Cores, over the last 10 seconds."}
        sic: {type: number, description: The share of its rows that were kept in the last 10 seconds.}
        reason: {type: string, description: Why that is below 1.}
        uncounted: {type: boolean, description: "The query's SIC leaves it out: it is a whole lookup table, or no longer read."}
        withheld: {type: integer, format: int64, description: "Kept rows in groups below the table's min_group_rows, rounded down."}
        resent: {type: integer, format: int64}
        reread: {type: integer, format: int64}
    Table:
      type: object
      required: [name, site, live, columns]
      properties:
        name: {type: string}
        site: {type: string}
        connector: {type: string}
        share: {type: array, items: {type: string}}
        live: {type: boolean}
        sink_only: {type: boolean, description: It cannot be read.}
        columns: {type: array, items: {$ref: "#/components/schemas/Column"}}
        min_group_rows: {type: integer, format: int64}
        node: {type: string}
        backup: {type: string}
    Worker:
      type: object
      required: [name, state, provider, slot, asked]
      properties:
        name: {type: string}
        state: {type: string, enum: [starting, working, spare, draining, stopping]}
        node: {type: string}
        provider: {type: string}
        slot: {type: integer}
        asked: {type: string, format: date-time}
