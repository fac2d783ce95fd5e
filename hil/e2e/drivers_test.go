//go:build hil

package e2e

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"thingward/daemon"
	"thingward/daemon/api"
	"thingward/hil/rig"
	"thingward/safety"
	"thingward/safety/record"
	"thingward/wot"
)

func onEachMachine(t *testing.T, test func(*testing.T, *machine), needs ...need) {
	t.Parallel()
	for name, driver := range drivers {
		t.Run(name, func(t *testing.T) {
			if reason := driver.unmet(needs...); reason != "" {
				t.Skip(reason)
			}
			t.Parallel()
			test(t, driver.start(t))
		})
	}
}

// onEachDriver gives the test a site that it has yet to serve. The record must
// verify afterwards.
func onEachDriver(t *testing.T, test func(*testing.T, *site, *machine), needs ...need) {
	onEachMachine(t, func(t *testing.T, m *machine) {
		s := m.site(t)
		test(t, s, m)
		s.Expect(0, "verify", "--state", "state")
	}, needs...)
}

func (s *site) kill() { s.end(syscall.SIGKILL) }

// callUntilThrough repeats a call for as long as it certainly fails.
func (s *site) callUntilThrough(target, args string) {
	s.t.Helper()
	rig.Eventually(s.t, target+" to get through", func() bool {
		result := s.call(target, args)
		if result.Outcome != safety.Failed && !result.Outcome.Done() {
			s.t.Fatalf("%s gave %+v", target, result)
		}
		return result.Outcome.Done()
	})
}

func TestGuarantee1RefusedCallsSendNothing(t *testing.T) {
	onEachDriver(t, func(t *testing.T, s *site, m *machine) {
		s.Serve()
		s.expect("refused limit", m.dose(), ml(51))
		s.expect("refused input", m.dose(), `{"ml":1,"ML":99}`)
		s.expect("refused grant", m.thing()+"__purge", "")
		s.expect(m.done, m.dose(), ` { "ml" : 5e-1 } `)
		m.expect(t, dosed(0.5))
	})
}

func TestGuarantee3LostAnswerIsUnknownAndNeverSentAgain(t *testing.T) {
	onEachDriver(t, func(t *testing.T, s *site, m *machine) {
		s.Edit("thingward.json", `"timeout": 30`, `"timeout": 3`)
		s.Serve()
		s.expect(m.done, m.dose(), ml(0.1))
		m.Mute()
		s.expect("unknown", m.dose(), ml(0.2), api.HeaderCorrelation, "second")
		m.Restore()
		s.callUntilThrough(m.dose(), ml(0.3))
		s.kill()
		s.Serve()
		equal(t, "repeated", s.expect("unknown", m.dose(), ml(0.2), api.HeaderCorrelation, "second").Repeated, true)
		s.expect(m.done, m.dose(), ml(0.4))
		m.expect(t, dosed(0.1), dosed(0.2), dosed(0.3), dosed(0.4))
	}, muting)
}

func TestGuarantee3CallInFlightAtACrashIsUnknownAndNeverSentAgain(t *testing.T) {
	onEachDriver(t, func(t *testing.T, s *site, m *machine) {
		s.Serve()
		s.expect(m.done, m.dose(), ml(0.1))
		m.Mute()
		caller := rig.Start(t, s.Command("call", "--as", "agent", "--id", "second", m.dose(), ml(0.2)))
		m.expect(t, dosed(0.1), dosed(0.2))
		s.kill()
		<-caller.Exited()
		equal(t, "the caller's exit code", caller.ProcessState.ExitCode(), 5)
		m.Restore()
		s.Serve()
		s.expect("unknown", m.dose(), ml(0.2), api.HeaderCorrelation, "second")
		s.expect(m.done, m.dose(), ml(0.3))
		m.expect(t, dosed(0.1), dosed(0.2), dosed(0.3))
	}, muting, crashing)
}

func TestGuarantee3ConcurrentRepeatsActOnce(t *testing.T) {
	onEachDriver(t, func(t *testing.T, s *site, m *machine) {
		s.Serve()
		var callers []*rig.Process
		for range 4 {
			callers = append(callers, rig.Start(t, s.Command("call", "--as", "agent", "--id", "once", m.dose(), ml(0.1))))
		}
		for _, caller := range callers {
			<-caller.Exited()
			equal(t, "the exit code after "+caller.Output(), caller.ProcessState.ExitCode(), 0)
		}
		s.expect(m.done, m.dose(), ml(0.2))
		m.expect(t, dosed(0.1), dosed(0.2))
	})
}

func TestGuarantee3CallInAnOutageFailsAndNeverTurnsUp(t *testing.T) {
	onEachDriver(t, func(t *testing.T, s *site, m *machine) {
		s.Serve()
		s.expect(m.done, m.dose(), ml(0.1))
		m.Cut()
		// Until the daemon has noticed, it cannot know that a command went nowhere.
		if result := s.call(m.dose(), ml(0.2)); result.Outcome != safety.Unknown {
			equal(t, "the first outcome", rig.Verdict(result), "failed")
		}
		if m.failsSilently {
			s.awaitStatus("the silence to be noticed", func(status daemon.Status) bool {
				return !slices.ContainsFunc(status.Links, func(link wot.Link) bool { return link.Up })
			})
		}
		s.expect("failed", m.dose(), ml(0.3))
		m.Restore()
		s.callUntilThrough(m.dose(), ml(0.4))
		m.expect(t, dosed(0.1), dosed(0.4))
	})
}

func TestGuarantee5EventFromBeforeTheStartIsNotLive(t *testing.T) {
	onEachDriver(t, func(t *testing.T, s *site, m *machine) {
		m.report("bump", "1")
		s.Serve()
		if old := s.subscribe("rover__bump")(); old.Value != 1.0 || old.Live {
			t.Fatalf("it came as %+v", old)
		}
	}, reporting, retaining)
}

func TestGuarantee10SubscriptionOutlastsAnOutageAndRevivesNoOldEvent(t *testing.T) {
	onEachDriver(t, func(t *testing.T, s *site, m *machine) {
		m.report("bump", "1")
		s.Serve()
		next := s.subscribe("rover__bump")
		bumps := 1.0
		for range 2 {
			before, watcher := bumps, rig.Start(t, s.Command("watch", "--json", "rover__bump"))
			isNew := func(r safety.Reading) bool { return r.Live && r.Value.(float64) > before }
			rig.Eventually(t, "a live event", func() bool {
				bumps++
				m.report("bump", fmt.Sprint(bumps))
				return slices.ContainsFunc(jsonLines[safety.Reading](t, watcher.Output()), isNew)
			})
			watcher.Stop(syscall.SIGINT)
			// The first subscriber has asked only once.
			for reading := next(); !isNew(reading); reading = next() {
				if reading.Value == 1.0 && reading.Live {
					t.Fatal("the old event came again as a live one")
				}
			}
			m.Cut()
			m.Restore()
		}
	}, reporting, varying)
}

// serveWithInterlock returns once the gate lets the machine drive.
func (s *site) serveWithInterlock(m *machine) {
	s.addGuard(`"require": {"rover__drive": [{"that": "rover__gate", "max_age": 600}]}`)
	m.report("gate", "true")
	s.Serve()
	s.reportUntil(m, "true", "")
}

// reportUntil repeats what the gate says, since a report from before the daemon listens may count as replayed.
func (s *site) reportUntil(m *machine, gate string, code safety.Code) {
	s.t.Helper()
	rig.Eventually(s.t, "a live reading of "+gate, func() bool {
		m.report("gate", gate)
		return s.decide(m.drive(), fast).Code == code
	})
}

func TestGuarantee10InterlockFollowsItsSensorAgainAfterAnOutage(t *testing.T) {
	onEachDriver(t, func(t *testing.T, s *site, m *machine) {
		s.serveWithInterlock(m)
		m.Cut()
		m.Restore()
		s.reportUntil(m, "false", safety.CodeRequire)
		s.expect("refused require", m.drive(), fast)
		s.reportUntil(m, "true", "")
		s.callUntilThrough(m.drive(), fast)
		m.expect(t, drove)
	}, reporting)
}

func TestGuarantee5InterlockStopsTheMachine(t *testing.T) {
	t.Parallel()
	for name, event := range map[string]struct {
		happen func(*machine)
		code   safety.Code
		needs  need
	}{
		"the gate opens":           {func(m *machine) { m.report("gate", "false") }, safety.CodeRequire, reporting},
		"the gate reports rubbish": {func(m *machine) { m.report("gate", "ajar") }, safety.CodeStale, varying},
	} {
		t.Run(name, func(t *testing.T) {
			onEachDriver(t, func(t *testing.T, s *site, m *machine) {
				s.serveWithInterlock(m)
				s.expect(m.done, m.drive(), fast)
				event.happen(m)
				m.expect(t, drove, stood)
				s.expect("refused "+string(event.code), m.drive(), fast)
				s.awaitStatus("the stop to end", settled)
				s.expect(m.done, m.dose(), ml(0.1))
				m.expect(t, drove, stood, dosed(0.1))
			}, reporting, event.needs)
		})
	}
}

func TestGuarantee6LeaseThatRunsOutStopsTheMachine(t *testing.T) {
	onEachDriver(t, func(t *testing.T, s *site, m *machine) {
		s.Edit("safety.json", `"for": 600`, `"for": 1`)
		s.Serve()
		s.expect(m.done, m.dose(), ml(0.1)) // Connecting may take longer than the lease.
		s.expect(m.done, m.drive(), fast)
		m.expect(t, dosed(0.1), drove, stood)
		s.awaitStopReason("lease expired")
	})
}

func TestGuarantee6NoRepeatLandsAfterTheStop(t *testing.T) {
	onEachDriver(t, func(t *testing.T, s *site, m *machine) {
		s.Edit("safety.json", `"for": 600`, `"for": 600, "repeat": 100`)
		s.Serve()
		s.expect(m.done, m.drive(), fast)
		rig.Eventually(t, "repeats", func() bool { return len(m.received()) > 5 })
		s.call("thingward__release", "")
		s.awaitStatus("the stop to end", settled)
		s.expect(m.done, m.dose(), ml(0.1))
		rig.Eventually(t, "the dose", func() bool { return slices.Contains(m.received(), dosed(0.1)) })
		// A repeat that was under way may overtake one stop, and then gets another.
		got := slices.Compact(m.received())
		equal(t, "the end of "+asJSON(got), asJSON(got[len(got)-2:]), asJSON([]string{stood, dosed(0.1)}))
	}, resending)
}

func TestGuarantee6LeasedMachineIsStoppedWhateverEnds(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*testing.T, *site, *machine){
		"a shutdown": func(_ *testing.T, s *site, _ *machine) { s.end(syscall.SIGTERM) },
		"SIGKILL and a restart": func(_ *testing.T, s *site, _ *machine) {
			s.kill()
			s.Serve()
		},
		"SIGKILL and recover with a broken configuration": func(t *testing.T, s *site, m *machine) {
			s.kill()
			for _, file := range []string{"thingward.json", "safety.json", "things/0.json"} {
				s.Write(file, `{"fle`)
			}
			rig.Contains(t, s.Expect(0, "recover"), m.drive(), m.done)
		},
		"SIGKILL and a restart in an outage": func(_ *testing.T, s *site, m *machine) {
			s.kill()
			m.Cut()
			s.Serve()
			s.awaitStatus("the stop to be tried again", retrying)
			m.Restore()
		},
		"SIGTERM in an outage": func(t *testing.T, s *site, m *machine) {
			m.Cut()
			rig.Must(t, s.Daemon.Process.Signal(syscall.SIGTERM))
			s.Daemon.Await(t, regexp.MustCompile("a stop has not got through"))
			m.Restore()
			<-s.Daemon.Exited()
		},
		"a release in an outage": func(_ *testing.T, s *site, m *machine) {
			m.Cut()
			s.call("thingward__release", "")
			s.awaitStatus("the stop to be tried again", retrying)
			m.Restore()
		},
		"the grant": func(_ *testing.T, s *site, m *machine) { s.Edit("thingward.json", asJSON(m.drive())+",", "") },
		"the Thing": func(_ *testing.T, s *site, _ *machine) {
			s.Write("spare.json", rig.TD("spare", "local://spare/", `"properties": {}`))
			s.Write("thingward.json", `{"fleet": ["spare.json"], "listen": "127.0.0.1:0"}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			var needs []need
			if strings.HasPrefix(name, "SIG") {
				needs = append(needs, crashing)
			}
			onEachDriver(t, func(t *testing.T, s *site, m *machine) {
				s.Serve()
				s.expect(m.done, m.drive(), fast)
				m.expect(t, drove)
				end(t, s, m)
				m.expect(t, drove, stood)
			}, needs...)
		})
	}
}

func retrying(status daemon.Status) bool {
	return len(status.Stops) == 1 && status.Stops[0].Attempts > 1
}

func TestGuarantee7HungMachineDelaysNoOthersStop(t *testing.T) {
	onEachMachine(t, func(t *testing.T, hung *machine) {
		machines, tds, may, stops := []*machine{hung}, []string{}, []string{}, map[string]any{}
		for name, driver := range drivers {
			if driver.unmet(crashing) == "" && (name != "bus" || !hung.onBus) { // A daemon is on one bus.
				machines = append(machines, driver.start(t))
			}
		}
		for i, m := range machines {
			m.name = cmp.Or(m.name, "rover"+strconv.Itoa(i))
			tds, may = append(tds, m.td(m.name)), append(may, m.drive())
			stops[may[i]] = []any{map[string]any{"invoke": may[i], "args": map[string]int{"speed": 0}}}
		}
		s := newSite(t, may, `{"stop": `+asJSON(stops)+`}`, tds...).joining(machines...)
		s.Serve()
		for i, m := range machines {
			s.expect(m.done, may[i], fast)
		}
		hung.Mute()
		var report struct{ Stops []safety.StopStatus }
		s.Decode(&report, 1, "stop")
		equal(t, "the number of stops", len(report.Stops), len(machines))
		outcomes := map[string]string{}
		for _, stop := range report.Stops {
			outcomes[stop.Target] = string(stop.Outcome)
		}
		equal(t, "the hung machine's outcome", outcomes[hung.drive()], "unknown")
		for _, m := range machines[1:] {
			equal(t, "another's outcome", outcomes[m.drive()], m.done)
			m.expect(t, drove, stood)
		}
		// The record gives the order without a clock: the others had answered
		// before the first try at the hung machine gave up.
		var order []record.Entry
		rig.Eventually(t, "every stop in the record", func() bool {
			order = s.entries("--kind", "stop")
			return len(order) >= len(machines)
		})
		equal(t, "the last to be heard of", order[len(machines)-1].Target, may[0])

		s.kill()
		hung.Restore()
		s.Serve()
		s.awaitStatus("the stop to get through", settled)
		s.expect("refused stopped", may[1], fast)
		s.Expect(0, "resume")
		s.expect(hung.done, may[0], fast)
		hung.expect(t, drove, stood, drove)
	}, muting, crashing)
}

func TestGuarantee10MachineThatIsDownAtTheStartIsPickedUp(t *testing.T) {
	onEachDriver(t, func(t *testing.T, s *site, m *machine) {
		m.Cut()
		s.Serve()
		s.expect("failed", m.dose(), ml(0.1))
		m.Restore()
		s.callUntilThrough(m.dose(), ml(0.2))
		m.expect(t, dosed(0.2))
	})
}
