package site

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/weir-stream/weir/node/internal/connector"
)

func TestVariablesAreRecordedForARestart(t *testing.T) {
	env := connector.Env{Lookup: func(name string) (string, bool) { return "3", name == "WEIGHT" }}
	r := newResolver(&draft{site: &Site{config: Config{Files: env}}})
	r.Variable("WEIGHT")
	r.Variable("UNSET")
	var restored planned
	stored, err := json.Marshal(r.planned)
	if err = errors.Join(err, json.Unmarshal(stored, &restored)); err != nil {
		t.Fatal(err)
	}
	value, _ := restored.Variable("WEIGHT")
	if _, found := restored.Variable("UNSET"); found || value != "3" {
		t.Errorf("the record is %s", stored)
	}
}
