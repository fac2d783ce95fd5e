package expr

import (
	"slices"
	"strings"
	"testing"

	"thingward/wot"
)

func TestCommonSlipsGetAHint(t *testing.T) {
	message := &wot.Schema{Type: "object", Properties: map[string]*wot.Schema{"level": {Type: "number"}}}
	scope := Scope{Names: slices.Values([]string{"data"}), Schema: func(name string) (*wot.Schema, bool) { return message, name == "data" }}
	for source, want := range map[string]string{
		"data.level > 1 and data.level < 5": "the operators are &&", "data > 0.2": "as in data.NAME", "level < 5": "is called data",
	} {
		if _, err := Condition(source, scope); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", source, err, want)
		}
	}
}
