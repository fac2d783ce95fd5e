package rawjson

import (
	"encoding/json"
	"fmt"
	"testing"
)

// Picking inside a member in one pass must give what picking that member afterwards gives.
func FuzzObject(f *testing.F) {
	for _, inner := range []string{`{"a":"x","b":[1]}`, `{"a":1,"b":2}`, `{"b":1,"\u0062":2,"a":"x"}`, `null`, `[{"a":"x"}]`, `{"a":}`, `nul`} {
		f.Add(`{"inner":` + inner + `,"last":1}`)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var a, wantA string
		var b, wantB, inner, last, wantLast []byte
		var problem error
		err := Pick([]byte(text), Field{"inner", &Object{[]Field{{"a", &a}, {"b", &b}}, &problem}}, Field{"last", &last})
		wantErr := Pick([]byte(text), Field{"inner", &inner}, Field{"last", &wantLast})
		if (err == nil) != (wantErr == nil) || err != nil && json.Valid([]byte(text)) && err.Error() != wantErr.Error() {
			t.Fatalf("got %v, want %v", err, wantErr)
		}
		wantProblem := Pick(inner, Field{"a", &wantA}, Field{"b", &wantB})
		got, want := fmt.Sprintf("%q %q %q %v", a, b, last, problem), fmt.Sprintf("%q %q %q %v", wantA, wantB, wantLast, wantProblem)
		if err == nil && got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}
