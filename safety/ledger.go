package safety

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"thingward/safety/record"
	"thingward/wot"
)

// A ledger is the state that outlasts the process. It changes by apply, and
// otherwise only forgets what no longer matters.
type ledger struct {
	// Format comes first, where the record looks for it.
	Format int           `json:"format"`
	Clock  time.Duration `json:"clock"`
	// Boot is the machine's at the last start, and BootClock our clock then.
	Boot      record.Boot   `json:"boot"`
	BootClock time.Duration `json:"boot_clock"`
	Latch     record.Latch  `json:"latch"`

	Meters map[string]*meter `json:"meters"`
	// Spent holds, by call, what was taken from totals by calls with no outcome yet.
	Spent map[string]spent `json:"spent"`
	// Open holds the calls whose stop has not got through, by opening.
	Open map[string]*unstopped `json:"open"`
	// Answers holds what each caller was told, for its correlation ids.
	Answers map[string]*answers `json:"answers"`
}

type spent struct {
	At     time.Duration  `json:"at"`
	Spends []record.Spend `json:"spends"`
}

// unstopped is enough to stop an open call with no configuration.
type unstopped struct {
	Caller string   `json:"caller"`
	Target string   `json:"target"`
	Plans  []string `json:"plans"`
	// Running holds the long actions, by call.
	Running map[string]running `json:"running,omitempty"`
}

type running struct {
	Plan   string `json:"plan"`
	Handle string `json:"handle,omitempty"`
}

func newLedger() *ledger {
	return &ledger{
		Format: record.Format, Meters: map[string]*meter{}, Spent: map[string]spent{},
		Open: map[string]*unstopped{}, Answers: map[string]*answers{},
	}
}

func (l *ledger) Restore(checkpoint []byte) error {
	err := json.Unmarshal(checkpoint, l)
	for _, a := range l.Answers {
		a.reindex()
	}
	return err
}

func (l *ledger) Apply(e *record.Entry) {
	l.Clock = max(l.Clock, e.Clock)
	switch e.Kind {
	case record.Started:
		if e.Boot != nil {
			l.Boot, l.BootClock = *e.Boot, e.Clock
		}
		clear(l.Spent) // Their outcomes will never be known, so they count.
	case record.Intent:
		l.spend(e)
		l.open(e)
		l.remember(e, Unknown, "the daemon ended before the outcome was known; it may have run")
	case record.Outcome:
		l.settle(e)
		l.open(e)
		l.remember(e, Outcome(e.Outcome), e.Detail)
	case record.Refusal:
		l.remember(e, Refused, e.Detail)
	case record.Ended:
		if open := l.Open[e.Opening]; open != nil && e.Outcome != string(wot.ActionUnknown) {
			delete(open.Running, e.Call)
		}
	case record.Closed:
		delete(l.Open, e.Opening)
	case record.Latched:
		if !l.Latch.Set {
			l.Latch = record.Latch{Set: true, By: e.Caller, Reason: e.Detail, At: e.At}
		}
	case record.Resumed:
		l.Latch = record.Latch{}
	}
}

func (l *ledger) spend(e *record.Entry) {
	var totals []record.Spend
	for _, s := range e.Spends {
		if l.Meters[s.Meter] == nil {
			l.Meters[s.Meter] = &meter{Forgotten: -1}
		}
		l.Meters[s.Meter].spend(e.Clock, s.Amount)
		if isTotal(s.Meter) {
			totals = append(totals, s)
		}
	}
	if totals != nil {
		l.Spent[e.Call] = spent{e.Clock, totals}
	}
}

func isTotal(meter string) bool { return strings.HasPrefix(meter, string(CodeTotal)) }

// settle gives back the share of a call that certainly never left.
func (l *ledger) settle(e *record.Entry) {
	taken := l.Spent[e.Call]
	delete(l.Spent, e.Call)
	for _, s := range taken.Spends {
		if m := l.Meters[s.Meter]; m != nil && e.Unsent {
			m.refund(taken.At, s.Amount)
		}
	}
}

func (l *ledger) open(e *record.Entry) {
	if e.Opening == "" {
		return
	}
	open := l.Open[e.Opening]
	if open == nil {
		open = &unstopped{Caller: e.Caller, Target: e.Target}
		l.Open[e.Opening] = open
	}
	if e.Plan != "" && !slices.Contains(open.Plans, e.Plan) {
		open.Plans = append(open.Plans, e.Plan)
	}
	switch {
	case e.Running:
		if open.Running == nil {
			open.Running = map[string]running{}
		}
		open.Running[e.Call] = running{e.Plan, e.Handle}
	case Outcome(e.Outcome) != Unknown:
		delete(open.Running, e.Call)
	}
}

func (l *ledger) remember(e *record.Entry, outcome Outcome, detail string) {
	if e.Fingerprint == "" {
		return
	}
	a := l.Answers[e.Caller]
	if a == nil {
		a = &answers{}
		l.Answers[e.Caller] = a
	}
	a.put(&answer{e.Correlation, e.Fingerprint, e.Clock, e.Call, outcome, Code(e.Code), detail, e.Output,
		e.Running && e.Kind == record.Outcome})
}

// snapshot returns a copy that later changes do not touch.
func (l *ledger) snapshot() *ledger {
	c := *l
	c.Spent = maps.Clone(l.Spent)
	c.Meters, c.Open, c.Answers = map[string]*meter{}, map[string]*unstopped{}, map[string]*answers{}
	for name, m := range l.Meters {
		c.Meters[name] = &meter{Marks: slices.Clone(m.Marks), Base: m.Base, Forgotten: m.Forgotten}
	}
	for id, open := range l.Open {
		c.Open[id] = &unstopped{open.Caller, open.Target, slices.Clone(open.Plans), maps.Clone(open.Running)}
	}
	for caller, a := range l.Answers {
		if a.forget(l.Clock); len(a.Oldest) > 0 {
			c.Answers[caller] = &answers{Oldest: slices.Clone(a.Oldest)}
		}
	}
	return &c
}
