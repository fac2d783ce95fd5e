package rules_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"thingward/rules"
	"thingward/safety"
	"thingward/safety/record"
)

const (
	watering = `{"name": "r", "event": "panel__press", "steps": [{"invoke": "pump__on"}, {"wait": 60}, {"invoke": "horn__sound"}, {"invoke": "pump__off"}]}`
	counting = `{"name": "r", "event": "panel__press", "if": "has(data.n)", "calls": "lamp__show", "args_from": {"n": "data.n"}}`
	panicKey = `{"name": "panic", "event": "panel__press", "when": {"key": "stop"}, "calls": "thingward__stop"}`
)

func TestGuarantee2ARuleIsGrantedOnlyWhatItNames(t *testing.T) {
	onSite(t, `{"name": "r", "event": "panel__press", "calls": "lamp__show", "args": {"n": 1}}`, func(s *site) {
		for target, args := range map[string]string{"lamp__show": `{"n": 2}`, "horn__sound": "", "thingward__resume": ""} {
			if result := s.kernel.Call(s.Context(), safety.Call{Caller: "r", Target: target, Args: []byte(args)}); result.Outcome != safety.Refused {
				s.Errorf("%s: %+v", target, result)
			}
		}
		if _, fault := s.kernel.Read(s.Context(), safety.Call{Caller: "r", Target: "tank__level"}); fault == nil {
			s.Error("it read a property that it does not name")
		}
		s.got("horn")
		s.press(`{}`)
		s.got("lamp", `show{"n":1}`)
	})
}

func TestStepsRunInOrder(t *testing.T) {
	onSite(t, watering, func(s *site) {
		s.press(`{}`)
		s.sleep(30)
		s.reload(panicKey + "," + watering)
		s.sleep(29)
		s.got("pump", "on")
		s.sleep(2)
		s.got("horn", "sound")
		s.got("pump", "off")
	})
}

func TestGuarantee6HaltedStepsLeaveNothingOn(t *testing.T) {
	for name, halt := range map[string]func(*site){
		"rule removed":        func(s *site) { s.reload("") },
		"rule changed":        func(s *site) { s.reload(watering[:len(watering)-1] + `, "cooldown": 1}`) },
		"shutdown":            func(s *site) { s.stop(); s.start(watering) },
		"step failed":         func(s *site) { s.twins.Twin("horn").Cut(); s.sleep(60) },
		"stop, resume":        func(s *site) { s.asAlice("thingward__stop"); s.asAlice("thingward__resume") },
		"stopped by a person": func(s *site) { s.asAlice("pump__off") },
		"a person's release": func(s *site) {
			s.asAlice("pump__on")
			s.got("pump", "on")
			s.asAlice("thingward__release")
		},
		"reload while a step hangs": func(s *site) {
			s.twins.Twin("horn").Hang()
			s.sleep(60)
			s.got("horn", "sound")
			s.reload(watering[:len(watering)-1] + `, "cooldown": 1}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, watering, func(s *site) {
				s.press(`{}`)
				s.got("pump", "on")
				s.sleep(1)
				halt(s)
				s.got("pump", "off")
				s.sleep(120)
				s.got("pump")
				s.got("horn")
			})
		})
	}
}

func TestRefusalHaltsTheSteps(t *testing.T) {
	onSite(t, `{"name": "r", "event": "panel__press", "steps": [
		{"invoke": "pump__on"}, {"invoke": "lamp__show", "args_from": {"n": "data.n"}}, {"invoke": "horn__sound"}]}`, func(s *site) {
		s.press(`{"n": 2e6}`)
		s.got("pump", "on", "off")
		s.got("lamp")
		s.got("horn")
		s.press(`{}`) // With no arguments for the second step, the first is not made.
		s.got("pump")
		s.press(`{"n": 1}`)
		s.got("pump", "on")
		s.got("horn", "sound")
	})
}

func TestLongStepIsAwaited(t *testing.T) {
	onSite(t, `{"name": "r", "event": "panel__press", "steps": [{"invoke": "blind__travel"}, {"invoke": "horn__sound"}]}`, func(s *site) {
		s.press(`{}`)
		s.sleep(0.9)
		s.got("blind", "travel")
		s.got("horn")
		s.sleep(0.2)
		s.got("horn", "sound")

		s.press(`{}`)
		if _, fault := s.kernel.CancelTask(s.Context(), "r", "blind__travel", ""); fault != nil {
			s.Fatal(fault)
		}
		s.sleep(5)
		s.got("horn")
		s.dropped("r", rules.Halted, 1)
	})
}

func TestHoldStopsTheCallAfterItsTime(t *testing.T) {
	onSite(t, `{"name": "r", "event": "panel__press", "calls": "pump__on", "hold": 30}`, func(s *site) {
		s.press(`{}`)
		s.sleep(29)
		s.got("pump", "on")
		s.sleep(2)
		s.got("pump", "off")
	})
}

func TestGuarantee3FiringThatWaitedTooLongIsDropped(t *testing.T) {
	onSite(t, `{"name": "r", "event": "panel__press", "steps": [{"invoke": "horn__sound", "keep": true}, {"wait": 3}, {"invoke": "fan__off"}]}`, func(s *site) {
		for range 3 {
			s.press(`{}`)
		}
		s.sleep(60)
		s.got("horn", "sound", "sound")
		s.dropped("r", rules.Late, 1)
	})
}

func TestGuarantee3AgeIsCheckedAgainBeforeTheCallLeaves(t *testing.T) {
	onSite(t, `{"name": "r", "event": "panel__press", "max_age": 10, "calls": "pump__on"}`, func(s *site) {
		s.twins.Twin("pump").Cut()
		s.asAlice("thingward__stop") // The kernel holds a start back until this is through.
		s.asAlice("thingward__resume")
		s.press(`{"at": "2026-10-13T08:00:20.05Z"}`)
		s.sleep(0.1)
		s.twins.Twin("pump").Restore()
		s.sleep(60)
		s.got("pump", "off")
		s.dropped("r", "refused", 1)
	})
}

func TestGuarantee7StopWaitsBehindNothingAndSurvivesAFlood(t *testing.T) {
	onSite(t, counting+","+panicKey+`, {"name": "other", "event": "panel__press", "when": {"key": "horn"}, "calls": "horn__sound"}`, func(s *site) {
		const flood = 100_000
		s.twins.Twin("lamp").Hang()
		s.press(`{"n": 0}`)
		data := parse(`{"n": 1}`)
		for range flood / 50 {
			for range 50 {
				s.twins.Twin("panel").Emit("press", data)
			}
			synctest.Wait() // The twin's own queue is short.
		}
		if status := s.status("r"); status.Waiting > 1025 || status.Dropped[rules.Full] != flood+1-int64(status.Waiting) {
			s.Errorf("%+v", status)
		}
		s.press(`{"key": "horn"}`)
		s.got("horn", "sound")
		s.press(`{"key": "stop"}`)
		s.got("pump", "off") // No time has passed.
		if !s.kernel.Status().Latch.Set {
			s.Error("the latch is not set")
		}
		s.sleep(60)
		s.got("lamp", `show{"n":0}`)
		if lines := s.log.count("\n"); lines == 0 || lines > 5 {
			s.Errorf("the log has %d lines", lines)
		}
	})
}

func TestGuarantee7HungDeviceDelaysNoOtherStop(t *testing.T) {
	onSite(t, panicKey+`, {"name": "r", "event": "panel__press", "when": {"key": "off"},
		"steps": [{"invoke": "fan__off"}, {"invoke": "pump__off"}, {"invoke": "horn__sound"}]}`, func(s *site) {
		s.twins.Twin("fan").Hang()
		for _, key := range []string{"off", "off", "stop", "stop"} {
			s.asAlice("pump__on")
			s.press(`{"key": "` + key + `"}`)
			s.got("pump", "on", "off")
			s.asAlice("thingward__resume")
		}
		s.sleep(10)
		s.got("horn")
	})
}

func TestStopRuleKeepsItsReadingsReady(t *testing.T) {
	onSite(t, `{"name": "r", "event": "panel__press", "if": "tank__level > 5", "max_reading_age": 2, "calls": "pump__off"}`, func(s *site) {
		s.set("level", 9.0)
		s.sleep(60)
		s.twins.Twin("tank").Hang()
		s.press(`{}`)
		s.got("pump", "off")
	})
}

func TestFloodOfStopsIsThinnedButNoneThatMattersIsLost(t *testing.T) {
	onSite(t, `{"name": "r", "event": "panel__press", "calls": "pump__off"}`, func(s *site) {
		for range 500 {
			s.press(`{}`)
		}
		if sent := len(s.news("pump")); sent == 0 || sent > 20 {
			s.Errorf("%d stops were sent", sent)
		}
		s.asAlice("pump__on")
		s.press(`{}`)
		s.got("pump", "on", "off")
	})
}

func TestRulesOnOneSourceLeaveTheDeviceAsTheLastMessageSays(t *testing.T) {
	const rule = `{"name": "%s", "event": "panel__press", "when": {"down": %v}, "may_loop": true, "calls": "%s", "args": %s},`
	items := fmt.Sprintf(rule, "on", true, "pump__on", "{}") + fmt.Sprintf(rule, "off", false, "pump__off", "{}") +
		fmt.Sprintf(rule, "up", true, "lamp__level", "1") + fmt.Sprintf(rule, "down", false, "lamp__level", "0")
	onSite(t, items, func(s *site) {
		random := rand.New(rand.NewPCG(1, 2))
		for range 200 {
			var down bool
			var levels []string
			for range 1 + random.IntN(6) {
				down = random.IntN(2) == 1
				levels = append(levels, map[bool]string{true: "level1", false: "level0"}[down])
				s.twins.Twin("panel").Emit("press", map[string]any{"down": down})
			}
			s.sleep(2)
			s.got("lamp", levels...)
			if pump := s.news("pump"); !down && pump[len(pump)-1] != "off" {
				s.Fatalf("after a release the pump got %q", pump)
			}
		}
	})
}

func TestLoopsAreCutOffAndReported(t *testing.T) {
	const follow = `{"name": "%s", "event": "%s__level", "if": "data > 0", "calls": "%s__level", "args_from": "data + 1"},`
	for name, items := range map[string]string{
		"itself":     fmt.Sprintf(follow, "r", "lamp", "lamp"),
		"each other": fmt.Sprintf(follow, "r", "lamp", "blind") + fmt.Sprintf(follow, "back", "blind", "lamp"),
		"doubling":   fmt.Sprintf(follow, "r", "lamp", "lamp") + fmt.Sprintf(follow, "twin", "lamp", "lamp"),
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, items, func(s *site) {
				for range 2 { // A rule that was cut off works again.
					s.twins.Twin("lamp").Set("level", 1.0)
					s.sleep(30)
					if calls := len(s.news("lamp")); calls < 2 || calls > 300 {
						s.Errorf("the loop made %d calls", calls)
					}
					s.sleep(30)
					s.got("lamp")
				}
				if s.log.count("reason=loop") == 0 {
					s.Errorf("no loop was reported: %+v", s.engine.Status())
				}
			})
		})
	}
}

func TestStreamsAndBurstsAreNoLoops(t *testing.T) {
	for _, gap := range []float64{0, 0.001, 0.02, 0.3, 0.9} {
		for _, count := range []int{33, 45, 200} {
			onSite(t, `{"name": "r", "event": "lamp__level", "if": "data > 0", "calls": "lamp__show", "args_from": {"n": "data"}}`, func(s *site) {
				var want []string
				for n := 1; n <= count; n++ {
					s.twins.Twin("lamp").Set("level", float64(n))
					want = append(want, fmt.Sprintf(`show{"n":%d}`, n))
					s.sleep(gap)
				}
				s.sleep(10)
				s.got("lamp", want...)
			})
		}
	}
}

func TestSilentFiresOnceForEachSilence(t *testing.T) {
	onSite(t, `{"name": "r", "event": "panel__beat", "silent": 2, "calls": "horn__sound"}`, func(s *site) {
		s.sleep(4.9) // Links take time to come up.
		s.got("horn")
		s.sleep(60) // A sensor that is dead from the start is silent too.
		s.got("horn", "sound")
		for range 10 {
			s.twins.Twin("panel").Emit("beat", nil)
			s.sleep(1.9)
		}
		s.got("horn")
		s.twins.Twin("panel").ReplayEvent("beat", nil, 0)
		s.sleep(0.2)
		s.got("horn", "sound")
	})
}

func TestSilentWatchesFromTheFirstMessage(t *testing.T) {
	onSite(t, `{"name": "r", "event": "panel__beat", "silent": 1, "if": "tank__level > 5", "max_reading_age": 0.5, "calls": "horn__sound"}`, func(s *site) {
		s.set("level", 1.0)
		s.twins.Twin("panel").Emit("beat", nil)
		s.sleep(1.5)
		s.got("horn")
		s.set("level", 9.0)
		s.sleep(1)
		s.got("horn", "sound")
	})
}

// firings returns when the horn sounded, by the wall clock as it now is.
func (s *site) firings(zone *time.Location) (times []string) {
	for _, r := range s.twins.Twin("horn").Received() {
		times = append(times, r.At.Add(time.Duration(s.wall.Load())).In(zone).Format("02 15:04 MST"))
	}
	return times
}

func TestCronKeepsToDaylightSaving(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		cron, from string
		hours      float64
		want       []string
	}{
		{"30 2 * * *", "2026-10-24T22:00:00Z", 30, []string{"25 02:30 CEST", "26 02:30 CET"}},
		{"30 2 * * *", "2026-10-25T01:10:00Z", 26, []string{"26 02:30 CET"}}, // Started between the two.
		{"15,30 2 * * *", "2027-03-27T23:00:00Z", 30, []string{"28 03:00 CEST", "29 02:15 CEST", "29 02:30 CEST"}},
		{"30 * * * *", "2026-10-24T23:00:00Z", 4, []string{"25 01:30 CEST", "25 02:30 CEST", "25 02:30 CET", "25 03:30 CET"}},
	} {
		onSite(t, "", func(s *site) {
			s.setClock(c.from)
			s.reload(`{"name": "r", "schedule": "` + c.cron + `", "zone": "Europe/Berlin", "calls": "horn__sound"}`)
			s.sleep(c.hours * 3600)
			if got := s.firings(berlin); !slices.Equal(got, c.want) {
				s.Errorf("%s from %s: got %q, want %q", c.cron, c.from, got, c.want)
			}
		})
	}
}

func TestClockJumpsNeitherBurstNorRepeat(t *testing.T) {
	onSite(t, `{"name": "daily", "schedule": "0 9 * * *", "zone": "UTC", "calls": "horn__sound"},
		{"name": "often", "schedule": "*/10 * * * *", "zone": "UTC", "calls": "fan__off"},
		{"name": "interval", "schedule": 600, "calls": "pump__off"}`, func(s *site) {
		s.setClock("2026-10-13T14:05:00Z")
		s.sleep(60)
		s.got("horn")
		s.got("fan")
		s.dropped("daily", rules.Clock, 1)
		s.setClock("2026-10-13T08:55:00Z")
		s.sleep(550)
		s.got("horn", "sound")
		s.got("fan", "off")
		s.got("pump", "off")
		s.setClock("2026-10-13T07:55:00Z")
		s.sleep(2 * 3600)
		s.got("horn")
		if often, interval := len(s.news("fan")), len(s.news("pump")); often != 12 || interval != 12 {
			s.Errorf("in two hours they fired %d and %d times", often, interval)
		}
		s.setClock("1970-01-01T08:00:00Z")
		s.sleep(2 * 3600)
		s.got("horn")
	})
}

func TestRecordNamesTheRule(t *testing.T) {
	onSite(t, hornOnPress+"}", func(s *site) {
		lines := &lockedBuffer{}
		defer s.kernel.Record().Follow(func(line []byte) { _, _ = lines.Write(line) })()
		s.press(`{}`)
		s.sleep(1)
		if lines.count(`"kind":"`+string(record.Intent)+`"`) != 1 || lines.count(`"caller":"r","via":"rule"`) != 2 {
			s.Errorf("the record has %s", lines.String())
		}
	})
}

func TestGuarantee7ResumeRestartsNoWait(t *testing.T) {
	onSite(t, `{"name": "later", "event": "panel__press", "steps": [{"wait": 60}, {"invoke": "horn__sound"}]}`, func(s *site) {
		s.press(`{}`)
		s.asAlice("thingward__stop")
		s.dropped("later", rules.Halted, 1)
		s.press(`{}`)
		s.asAlice("thingward__resume")
		s.sleep(200)
		s.got("horn")
		s.press(`{}`)
		s.sleep(61)
		s.got("horn", "sound")
	})
}

func TestGuarantee3LiveRedeliveryWithItsOwnTimeActsOnce(t *testing.T) {
	onSite(t, `{"name": "r", "event": "panel__press", "max_age": 10, "calls": "lamp__show", "args_from": {"n": "data.n"}}`, func(s *site) {
		now := s.kernel.Wall().Unix() - 1
		for _, press := range [][2]int64{{1, now}, {1, now}, {2, now}, {3, now - 1}, {3, now - 1}, {1, now}} {
			s.press(fmt.Sprintf(`{"n": %d, "at": %d.5}`, press[0], press[1]))
		}
		s.got("lamp", `show{"n":1}`, `show{"n":2}`, `show{"n":3}`)
	})
}
