package expr

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/weir-stream/weir/internal/format"
)

func jsonFunctions() table {
	return table{
		"json_field":   {def(document, binary(jsonField), document, varchar)},
		"json_element": {def(document, binary(jsonElement), document, bigint)},
		"cardinality":  {def(bigint, unary(cardinality), document)},
		"json_query":   {def(document, followPath(func(_ *arena, value string) (string, error) { return value, nil }), document, varchar)},
		"json_value":   {def(varchar, followPath(jsonScalar), document, varchar)},
	}
}

func present(value string) (string, error) {
	if value == "" || value == jsonNull {
		return "", errNull
	}
	return value, nil
}

// jsonField prefers the exact key, and else takes the first in any letter case.
func jsonField(a *arena, object, name string) (string, error) {
	fields, _ := enter(object, '{')
	similar := ""
	for raw := fields.next(); raw != ""; raw = fields.next() {
		key, err := jsonText(a, raw)
		if err != nil {
			return "", err
		}
		value := fields.next()
		if key == name {
			return present(value)
		}
		if similar == "" && strings.EqualFold(key, name) {
			similar = value
		}
	}
	return present(similar)
}

func jsonElement(_ *arena, array string, position int64) (string, error) {
	items, _ := enter(array, '[')
	item := ""
	for range position {
		if item = items.next(); item == "" {
			break
		}
	}
	return present(item)
}

func cardinality(_ *arena, value string) (int64, error) {
	items, isArray := enter(value, '[')
	if !isArray {
		var isObject bool
		if items, isObject = enter(value, '{'); !isObject {
			return 0, errNull
		}
	}
	var n int64
	for items.next() != "" {
		n++
	}
	if !isArray {
		n /= 2
	}
	return n, nil
}

func jsonScalar(a *arena, value string) (string, error) {
	if value == "" || value[0] == '{' || value[0] == '[' {
		return "", errNull
	}
	return jsonText(a, value)
}

// pathStep is an element's position from 1, or else a field's name.
type pathStep struct {
	position int64
	name     string
}

func followPath(finish func(*arena, string) (string, error)) builder {
	return func(c *call) (node, error) {
		path, err := c.literal(1, "path")
		if err != nil {
			return nil, err
		}
		steps, ok := parsePath(path.Text)
		if !ok {
			return nil, fmt.Errorf("cannot read the JSON path %s; write it like '$.name[0].other'", format.Quote(path.Text))
		}
		return over(c, 0, func(a *arena, value string) (_ string, err error) {
			for _, step := range steps {
				if step.position > 0 {
					value, err = jsonElement(a, value, step.position)
				} else {
					value, err = jsonField(a, value, step.name)
				}
				if err != nil {
					return "", err
				}
			}
			return finish(a, value)
		}), nil
	}
}

func parsePath(path string) (steps []pathStep, ok bool) {
	path, ok = strings.CutPrefix(strings.TrimPrefix(path, "lax "), "$")
	for ok && path != "" {
		var step pathStep
		switch {
		case strings.HasPrefix(path, `."`):
			step.name, path, ok = strings.Cut(path[2:], `"`)
		case strings.HasPrefix(path, `['`):
			step.name, path, ok = strings.Cut(path[2:], `']`)
		case strings.HasPrefix(path, `["`):
			step.name, path, ok = strings.Cut(path[2:], `"]`)
		case path[0] == '[':
			var digits string
			digits, path, ok = strings.Cut(path[1:], "]")
			index, err := strconv.ParseUint(digits, 10, 31)
			step.position, ok = int64(index)+1, ok && err == nil
		case path[0] == '.':
			end := 1 + strings.IndexAny(path[1:]+".", ".[")
			step.name, path = path[1:end], path[end:]
			ok = step.name != "" && step.name != "*"
		default:
			ok = false
		}
		steps = append(steps, step)
	}
	return steps, ok
}
