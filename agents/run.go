package agents

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"thingward/agents/journal"
	"thingward/agents/model"
	"thingward/agents/sosa"
)

const maxDetail = 1024

// A run is one piece of work, from its start or its resumption to its end or pause.
type run struct {
	service *Service
	set     *Set
	id      string
	agent   *agent // nil in a run that is only being closed, if its agent has gone
	request request
	// resumption is nil in a new run.
	resumption *resumption
	// adoption is nil unless an agent asked for the run.
	adoption chan *actor
	parent   *run
	// sitting is nil unless the run is a member's turn in a team.
	sitting *sitting
	// spending, in the outermost run, orders the calls and requests that budgets and
	// allowances count. It guards claims, and there claimSettled.
	spending sync.Mutex
	// claims holds the requests to models that are under way beneath the run.
	claims       map[*run]model.Bound
	claimSettled chan struct{}
	// calls counts those since the start or resumption, with the ones beneath it.
	calls atomic.Uint32
	// unstopped is set once a stop of its own, or one beneath it, has not got through in time.
	unstopped atomic.Pointer[error]
	// program is nil unless one thinks for the agent.
	program Program

	ctx    context.Context
	cancel context.CancelCauseFunc
	// done is closed once result is set.
	done   chan struct{}
	result object
	// said is set if the call was only to say something to the run, and has.
	said bool

	// mu guards what sub-agents and followers reach.
	mu      sync.Mutex
	journal *journal.Writer
	memoir
	// before is the summary at the start or resumption, from which budgets count.
	before  journal.Run
	draft   draft
	changed chan struct{}
	ended   bool
	// active holds the members that are taking their turns.
	active map[string]bool
}

// A resumption says who had a run go on, with what words, and from what state.
type resumption struct {
	by, text string
	after    journal.Run
}

// A halt ends a run short of an answer, in some other way than by failing.
type halt struct {
	state            journal.State
	detail, question string
}

func (h *halt) Error() string { return h.detail }

var errCancelled = &halt{state: journal.Cancelled, detail: "its caller cancelled it, left, or lost the grant"}

func (s *Service) newRun(set *Set, q request) *run {
	r := &run{service: s, set: set, agent: set.agents[q.agent], request: q, done: make(chan struct{}), memoir: newMemoir()}
	r.ctx, r.cancel = context.WithCancelCause(context.Background())
	return r
}

// perform is the run's goroutine.
func (r *run) perform() {
	s := r.service
	answer, err := r.think()
	switch r.said = err == nil && r.request.onlySays(); {
	case r.said && r.resumption != nil: // Words neither lift a pause nor mend a failure.
		old := r.resumption.after
		err = &halt{state: old.State, detail: old.Detail, question: old.Question}
	case !errors.Is(err, errCancelled):
	case s.kernel.Status().Latch.Set:
		err = &halt{state: journal.Cancelled, detail: "the emergency stop was set"}
	case s.life.Err() != nil:
		err = &halt{state: journal.Interrupted, detail: "the daemon shut down"}
	}
	if err := r.conclude(answer, err); err != nil {
		s.log.Error("a run's end is not in its journal", "run", r.id, "error", err)
	}
	summary := r.snapshot()
	if !r.said && (summary.State == journal.Failed || summary.State == journal.Paused) {
		s.log.Warn("a run did not complete", "agent", summary.Agent, "run", r.id, "state", summary.State, "detail", summary.Detail)
	}
	r.result = r.report()
	s.mu.Lock()
	delete(s.live, r.id)
	s.mu.Unlock()
	r.cancel(nil)
	if event := sosa.Events[summary.Mode]; event != "" && !r.request.onlySays() && (summary.State == journal.Completed || summary.State == journal.Failed) {
		s.emit(summary.Agent, event, summary.Correlation, r.result)
	}
	r.endWatches()
	close(r.done)
	if err := r.journal.Close(); err != nil { // It syncs, which a cancellation must not wait for.
		s.log.Error("cannot sync a run's journal", "run", r.id, "error", err)
	}
}

// think seats the agent and has its brain work. However that ends, its motion stops.
func (r *run) think() (answer string, err error) {
	within, err := r.awaitParent()
	if err != nil {
		return "", err
	}
	r.mu.Lock()
	r.before = r.summary
	r.mu.Unlock()
	ctx, cancel := r.timed()
	defer cancel()
	if r.parent != nil {
		defer context.AfterFunc(r.parent.ctx, func() { r.cancel(errCancelled) })()
	}
	a := &actor{agent: r.agent, run: r, mode: r.request.mode, within: within}
	// A brain that is busy must not keep a cancelled run's machines moving.
	defer context.AfterFunc(ctx, a.leave)()
	answer, err = a.useBrain(ctx)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	} else if err == nil && a.mode != Decide && !r.request.onlySays() {
		answer, err = a.vet(answer)
	}
	if a.standStill(); r.ctx.Err() == nil {
		err = cmp.Or(r.stillMoving(), err)
	}
	return answer, err
}

// stillMoving says which stop has not got through, if any.
func (r *run) stillMoving() error { return valueOr(r.unstopped.Load(), nil) }

func (a *actor) useBrain(ctx context.Context) (answer string, err error) {
	if a.Program != "" {
		var release func(error) error
		ctx, release = a.engage(ctx)
		defer func() { err = release(err) }()
	}
	switch {
	case a.mode == Decide:
		answer, err = a.decide(ctx)
	case a.Team != nil:
		answer, err = a.convene(ctx)
	case a.mode == Do && a.Workflow != "":
		answer, err = a.runWorkflow(ctx)
	default:
		if err = a.brief(ctx); err == nil {
			answer, err = a.deliver(ctx)
		}
	}
	return answer, err
}

// conclude journals how the run ended.
func (r *run) conclude(answer string, cause error) error {
	summary := r.snapshot()
	summary.State, summary.Answer, summary.Question = journal.Completed, clip(answer, journal.MaxText), ""
	if h, halted := errors.AsType[*halt](cause); halted {
		summary.State, summary.Detail, summary.Question = h.state, clip(h.detail, maxDetail), clip(h.question, maxDetail)
		if moving := r.stillMoving(); moving != nil {
			summary.Detail += "; " + moving.Error()
		}
	} else if cause != nil {
		summary.State, summary.Detail = journal.Failed, clip(cause.Error(), maxDetail)
	}
	err := r.write(&journal.Entry{Kind: journal.Changed, Agent: summary.Agent, Run: &summary})
	r.mu.Lock()
	r.summary = summary
	r.mu.Unlock()
	r.service.note(summary)
	return err
}

// write journals an entry and applies it.
func (r *run) write(e *journal.Entry) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.writeLocked(e)
}

func (r *run) writeLocked(e *journal.Entry) (err error) {
	if e.At = time.Now(); r.floor != nil {
		e.Tick = r.floor.tick
	}
	if r.sitting != nil {
		err = r.sitting.keep(e, e.Kind == journal.Said && r.agent.Workflow == "" && len(r.conversation(e.Agent).messages) == 0)
	} else {
		err = r.journal.Append(e)
	}
	if err == nil || e.Kind == journal.Acted { // What has happened is reported, whatever the disk's state.
		r.apply(e)
	}
	r.draft = draft{number: r.draft.number + 1}
	r.announceLocked()
	return err
}

// writeUp also journals an entry in the runs above, since they answer for it.
func (r *run) writeUp(e *journal.Entry) (err error) {
	for ; r != nil; r = r.parent {
		if failure := r.write(e); err == nil {
			err = failure
		}
	}
	return err
}

func (r *run) snapshot() journal.Run {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.summary
}
