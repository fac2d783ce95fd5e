package safety

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestPackedAnswerLosesNothingAndIsStoredAsAPlainOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	texts := []string{"", "0", "00ff", "00FF", "abc", "é <\"\x00", strings.Repeat("5a", 16), strings.Repeat("no hex ", 200)}
	text := func() string { return texts[random.IntN(len(texts))] }
	outputs := []json.RawMessage{nil, []byte(`{"moved":true}`), []byte(`"` + strings.Repeat("x", 4000) + `"`)}
	for range 500 {
		want := answer{text(), text(), time.Duration(random.Int64() >> random.IntN(64)), text(), Outcome(text()), Code(text()), text(),
			outputs[random.IntN(len(outputs))], random.IntN(2) == 0}
		plain, _ := json.Marshal(want)
		stored, err := json.Marshal(want.pack())
		if err != nil || string(stored) != string(plain) {
			t.Fatalf("%s is stored as %s: %v", plain, stored, err)
		}
		var read packedAnswer
		if err := json.Unmarshal(stored, &read); err != nil || !reflect.DeepEqual(read.unpack(), want) {
			t.Fatalf("%+v is read as %+v: %v", want, read.unpack(), err)
		}
	}
}

func TestOnlyTheLatestAnswersAreKept(t *testing.T) {
	a := &answers{}
	for i := range correlationCount + 1 {
		a.put(&answer{Correlation: strconv.Itoa(i), Outcome: Unknown})
		a.put(&answer{Correlation: strconv.Itoa(i), Outcome: Confirmed, Detail: strconv.Itoa(i)})
	}
	if first, second := a.to("0"), a.to("1"); first != nil || second == nil || second.Detail != "1" {
		t.Fatalf("the first is %+v, and the second %+v", first, second)
	}
	if a.put(&answer{Correlation: "next day", At: correlationAge + 1}); len(a.Oldest) != 1 || len(a.marks) != 1 {
		t.Fatalf("%d answers and %d marks outlasted their day", len(a.Oldest), len(a.marks))
	}
}

func TestAnIDFindsItsOwnAnswerAndNoOtherAlsoAfterARestart(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	// These collide in their marks, begin with one another, and pack to one another's bytes.
	id := func() (id string) {
		for range 1 + random.IntN(5) {
			id += []string{"0", "30", "a", "A", "61", "\x01"}[random.IntN(6)]
		}
		return id
	}
	a, want := &answers{}, map[string]string{}
	for step := range 5000 {
		asked, detail := id(), ""
		if got := a.to(asked); got != nil {
			detail = got.Detail
		}
		if detail != want[asked] {
			t.Fatalf("%q has the answer %q, not %q", asked, detail, want[asked])
		}
		want[asked] = strconv.Itoa(step)
		if a.put(&answer{Correlation: asked, Detail: want[asked]}); step%1000 == 0 {
			a = &answers{Oldest: a.Oldest}
			a.reindex()
		}
	}
}

func BenchmarkRememberingAnAnswer(b *testing.B) {
	a := &answers{}
	for i := 0; b.Loop(); i++ {
		id := strconv.Itoa(i)
		a.to(id)
		a.put(&answer{Correlation: id, Outcome: Unknown})
		a.put(&answer{Correlation: id, Outcome: Confirmed})
	}
}
