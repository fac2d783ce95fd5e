package agents

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"thingward/agents/journal"
)

// defaultTeamRounds bounds a call that gives no ticks, where the schedule has no end of its own.
const defaultTeamRounds = 8

// A meeting is a team's brain. It says who goes next, and only its members ask
// models or make calls. A tick that was cut off is gone through again, less the turns
// that the floor already holds.
type meeting struct {
	*actor
	objective string
}

func (a *actor) convene(ctx context.Context) (answer string, err error) {
	r := a.run
	m := meeting{a, a.Team.Objective}
	if first := r.asked(); r.sitting != nil {
		m.objective = first.task
	} else if first.task != "" && !first.onlySays() {
		m.objective = a.fill(first.task, m.objective)
	}
	if q := r.request; q.task != "" && (r.resumption != nil || q.onlySays()) {
		if err := r.write(q.words()); err != nil {
			return "", err
		}
	}
	if !r.request.onlySays() {
		err = m.hold(ctx)
	}
	r.onFloor(func(f *floor) { answer = f.answer() })
	return answer, err
}

// hold runs the ticks that the call asked for.
func (m meeting) hold(ctx context.Context) error {
	asked := m.run.request.ticks
	tick, over := m.standing()
	end := tick + valueOr(asked, m.usualTicks(tick))
	limit := func() int { return int(valueOr(m.run.latest().Team.Ticks, math.MaxInt32)) }
	for over == "" && tick < min(end, limit()) {
		if err := cmp.Or(context.Cause(ctx), m.play(ctx, tick)); err != nil {
			return err
		}
		if _, over = m.standing(); over == "" && tick+1 < min(end, limit()) {
			m.run.onFloor(func(f *floor) { f.advance(tick + 1) })
		}
		tick++
	}
	spent := over == "" && tick >= limit()
	ends := over != "" || spent || asked == nil
	if ends {
		if err := m.close(ctx); err != nil {
			return err
		}
	}
	m.run.onFloor(func(f *floor) {
		if f.advance(tick); spent {
			f.over = fmt.Sprintf("it has had its %d ticks", limit())
		}
	})
	if ends && over == "" && m.Team.Lead != "" {
		return fmt.Errorf("%s has not said that the work is done after %d ticks", m.Team.Lead, tick)
	}
	return nil
}

func (m meeting) standing() (tick int, over string) {
	m.run.onFloor(func(f *floor) { tick, over = f.tick, f.over })
	return tick, over
}

// order is empty unless one member goes in each tick, by the list.
func (t *Team) order() []string {
	if t.schedules() > 0 || t.Lead != "" {
		return t.Order
	}
	return slices.DeleteFunc(slices.Clone(t.Members), func(name string) bool { return slices.Contains(t.Last, name) })
}

// round is the number of ticks in which the schedule gives everyone a turn.
func (t *Team) round() int {
	ticks := max(1, len(t.order()))
	for n := range maps.Values(t.Every) {
		ticks = max(ticks, int(min(n, maxTicks)))
	}
	return ticks
}

// usualTicks is how many a call gets that asks for no number.
func (m meeting) usualTicks(tick int) int {
	switch t := m.Team; {
	case t.Ticks != nil:
		return int(*t.Ticks)
	case t.Lead != "":
		return defaultTeamRounds * t.round()
	case len(t.Every) > 0:
		return max(defaultTeamRounds, t.round())
	default:
		return t.round() - tick%t.round()
	}
}

// play is one tick.
func (m meeting) play(ctx context.Context, tick int) error {
	t := m.Team
	switch {
	case t.Lead == "":
		return m.follow(ctx, tick)
	case t.schedules() == 0:
		return m.route(ctx, t.Lead, picking(t))
	case tick == 0:
		if _, err := m.give(ctx, t.Lead, opening); err != nil {
			return err
		}
	}
	if err := m.follow(ctx, tick); err != nil || (tick+1)%t.round() != 0 {
		return err
	}
	_, err := m.give(ctx, t.Lead, reviewing())
	return err
}

// follow gives the turns that the schedule has for a tick.
func (m meeting) follow(ctx context.Context, tick int) error {
	t := m.Team
	if t.Switch != nil {
		return m.route(ctx, t.Switch.On, switching(t.Switch))
	} else if len(t.Together) > 0 {
		return m.together(ctx)
	}
	order := t.order()
	for _, name := range t.Members {
		if n := int64(t.Every[name]); n > 0 && int64(tick+1)%n == 0 || len(order) > 0 && name == order[tick%len(order)] {
			if _, err := m.give(ctx, name, duty{}); err != nil {
				return err
			}
		}
	}
	return nil
}

// route gives a turn to one member, and then to whom its answer names.
func (m meeting) route(ctx context.Context, name string, d duty) error {
	turn, err := m.give(ctx, name, d)
	if err == nil && m.member(turn.Next) != nil {
		_, err = m.give(ctx, turn.Next, duty{})
	}
	return err
}

// together shows every member the same floor. A failure or a verdict that ends the
// run ends the others' turns, and so their motion.
func (m meeting) together(ctx context.Context) error {
	branches, end := context.WithCancelCause(ctx)
	defer end(nil)
	var turns []func() (*journal.Turn, error)
	for _, name := range m.Team.Together {
		turns = append(turns, m.prepare(branches, name, duty{unheard: true}))
	}
	var working sync.WaitGroup
	for _, take := range turns {
		working.Go(func() {
			if _, err := take(); err != nil {
				end(err)
			} else if _, over := m.standing(); over != "" {
				end(nil)
			}
		})
	}
	working.Wait()
	if _, over := m.standing(); over != "" {
		return context.Cause(ctx)
	}
	return context.Cause(branches)
}

// close gives the last word to those who have not just had it.
func (m meeting) close(ctx context.Context) error {
	for _, name := range m.Team.Last {
		var justSpoke bool
		m.run.onFloor(func(f *floor) { justSpoke = f.latest != nil && f.latest.Agent == name })
		if justSpoke {
			continue
		}
		if _, err := m.give(ctx, name, closing); err != nil {
			return err
		}
	}
	return nil
}
