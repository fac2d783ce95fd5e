package agents

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"thingward/agents/journal"
	"thingward/safety"
	"thingward/wot"
)

// A Service runs the agents. It is the [wot.Binding] for [Scheme].
type Service struct {
	// life ends when the daemon begins to shut down.
	life   context.Context
	kernel *safety.Kernel
	log    *slog.Logger
	store  *journal.Store
	memory *memory
	set    atomic.Pointer[Set]
	work   sync.WaitGroup
	joined func(client string) Program

	// starting orders the beginnings of runs, and Close. It is held over the disk,
	// so nothing that cancels takes it.
	starting sync.Mutex
	closed   bool

	mu   sync.Mutex
	live map[string]*run
	jobs map[string]*job // by call
	// clocks holds, for each run and turn, what sets its timer by its budget.
	clocks map[*run]func()

	emitting sync.Mutex
	sinks    map[*wot.Sink]endpoint
}

// NewService returns a service that can bind forms, and starts no run until it has
// had [Service.Open] and [Service.Apply]. joined finds a program, or gives nil.
func NewService(joined func(client string) Program) *Service {
	return &Service{joined: joined, live: map[string]*run{}, jobs: map[string]*job{}, clocks: map[*run]func(){}, sinks: map[*wot.Sink]endpoint{}}
}

// Open gives the service its kernel and the state folder. It reads nothing yet.
// A run that is cut off after life has ended is left to be resumed.
func (s *Service) Open(life context.Context, kernel *safety.Kernel, state string, log *slog.Logger) {
	s.life, s.kernel, s.log = life, kernel, log
	s.store, s.memory = journal.NewStore(runsFolder(state)), &memory{folder: filepath.Join(state, "memory")}
}

func runsFolder(state string) string { return filepath.Join(state, "runs") }

// Apply puts agents in force. A run that goes on keeps its model and instructions;
// its budgets are those of set, and its grants those of the kernel's policy.
func (s *Service) Apply(set *Set) {
	s.set.Store(set)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, wind := range s.clocks {
		wind()
	}
}

// Close ends the runs that closing the kernel has not, and waits for all.
func (s *Service) Close() error {
	s.starting.Lock()
	s.closed = true
	s.starting.Unlock()
	s.mu.Lock()
	for _, r := range s.live {
		r.cancel(errCancelled)
	}
	s.mu.Unlock()
	s.work.Wait()
	return nil
}

func (s *Service) running(id string) *run {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.live[id]
}

func (s *Service) list(match func(*journal.Run) bool) []journal.Run {
	runs := s.store.List(match)
	for i := range runs {
		if r := s.running(runs[i].ID); r != nil {
			runs[i] = r.snapshot()
		}
	}
	return runs
}

// sees reports whether caller started the run, or may read its agent's runs.
func (s *Service) sees(caller string, r *journal.Run) bool {
	if caller == r.Caller || caller == safety.Owner {
		return true
	}
	view, _ := s.kernel.Policy().ViewOf(caller, r.Agent)
	return slices.ContainsFunc(view.Properties, func(p safety.Access) bool { return p.Name == runsProperty && p.Read })
}

// Runs lists the runs that caller may see, oldest first.
func (s *Service) Runs(caller string) []journal.Run {
	return slices.DeleteFunc(s.list(func(*journal.Run) bool { return true }), func(r journal.Run) bool { return !s.sees(caller, &r) })
}

// Run returns one run, if caller may see it.
func (s *Service) Run(caller, id string) (journal.Run, *safety.Fault) {
	found, known := s.store.Get(id)
	if r := s.running(id); r != nil {
		found = r.snapshot()
	}
	if !known || !s.sees(caller, &found) {
		return journal.Run{}, refuse(safety.CodeGrant, "%s can see no run %.40q", caller, id)
	}
	return found, nil
}

// Follow delivers a run's entries from the first. With wait it goes on until the run
// or ctx ends. Entries come from the file, so a slow follower holds up nothing.
func (s *Service) Follow(ctx context.Context, caller, id string, wait bool, deliver func(*journal.Entry) error) error {
	return s.FollowFrom(ctx, caller, id, 0, wait, deliver)
}

// FollowFrom is [Service.Follow] from a [journal.Team.Offset].
func (s *Service) FollowFrom(ctx context.Context, caller, id string, offset int64, wait bool, deliver func(*journal.Entry) error) error {
	if _, fault := s.Run(caller, id); fault != nil {
		return fault
	}
	reader, err := s.store.Read(id)
	if err != nil {
		return err
	}
	defer reader.Close()
	if err := reader.SkipTo(offset); err != nil {
		return err
	}
	r := s.running(id)
	if r == nil || !wait {
		return reader.Drain(deliver)
	}
	for shown := (draft{}); ; {
		latest, changed := r.watch()
		if err := reader.Drain(deliver); err != nil || changed == nil {
			return err
		}
		// A draft that an entry has overtaken must not follow that entry.
		if now, _ := r.watch(); now.number == latest.number {
			if delta := latest.after(shown); delta != nil {
				if err := deliver(delta); err != nil {
					return err
				}
			}
			shown = latest
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
		if _, fault := s.Run(caller, id); fault != nil {
			return fault
		}
	}
}

// Cancel ends a run and its motion, for the caller that started it or a person who
// sees it. A run that waits to be resumed is closed for good.
func (s *Service) Cancel(ctx context.Context, caller, id string) (journal.Run, *safety.Fault) {
	found, fault := s.Run(caller, id)
	if fault != nil {
		return found, fault
	}
	if role, _ := s.kernel.Policy().Role(caller); role != safety.Person && caller != found.Caller {
		return journal.Run{}, refuse(safety.CodeGrant, "only %s or a person can cancel run %s", found.Caller, id)
	}
	why := &halt{state: journal.Cancelled, detail: caller + " cancelled it"}
	if r := s.running(id); r != nil {
		r.cancel(why)
		select {
		case <-r.done:
		case <-ctx.Done():
		}
	} else if err := s.abandon(id, why, false); err != nil {
		return found, &safety.Fault{Outcome: safety.Failed, Detail: err.Error()}
	}
	return s.Run(caller, id)
}

func refuse(code safety.Code, format string, args ...any) *safety.Fault {
	return &safety.Fault{Outcome: safety.Refused, Code: code, Detail: fmt.Sprintf(format, args...)}
}
