package safety

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"thingward/wot"
	"thingward/wot/chans"
)

// readings shares one subscription to each property or event among all who need it.
type readings struct {
	life       context.Context
	logger     *slog.Logger
	wallOffset func() time.Duration

	mu      sync.Mutex
	sources map[string]*source
	work    sync.WaitGroup
	ended   bool
}

// A source is what is known of one property or event.
type source struct {
	*readings
	*readPorts
	key, name string
	kind      wot.Kind
	alive     *wot.Alive
	created   time.Time
	cancel    context.CancelFunc
	holders   int // guarded by readings.mu

	// vouching is the source of tw:alive's witness, if there is one.
	vouching    *source
	vouchListen *listener

	mu   sync.Mutex
	last *sample
	up   bool
	// link counts the subscriptions that have come up.
	link int
	// newest is the latest time of a value that a replay has replaced.
	newest time.Time
	// trouble says why the device was last out of reach.
	trouble string
	// denied is set while the witness says that the source does not work, and heard is
	// when it last spoke.
	denied bool
	heard  time.Time
	// polling is the latest poll.
	polling   *poll
	listeners []*listener // replaced, never changed
}

// A listener is told of a source's news, without its lock. Any field may be nil.
type listener struct {
	// heard gets each delivery of the subscription.
	heard func(*sample)
	link  func(up bool)
	// changed is called after anything that may alter a verdict.
	changed func()
}

// newsListener returns a listener whose channel has an item after any change.
func newsListener() (*listener, <-chan struct{}) {
	news := make(chan struct{}, 1)
	return &listener{changed: func() {
		chans.Signal(news)
	}}, news
}

type poll struct {
	started time.Time
	// link is the source's when the poll began.
	link int
	done chan struct{}
}

// acquire returns the source for r, whose ports are bound, subscribing if need be.
func (h *readings) acquire(r *readable) *source {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.acquireLocked(r)
}

func sourceKey(r *readable) string {
	ports, _ := r.bound()
	key := cmp.Or(ports.listen, ports.ask).key()
	if ports.witness != nil {
		if witness, err := ports.witness.bound(); err == nil && witness.listen != nil {
			key += witness.listen.key()
		}
	}
	return key
}

func (h *readings) acquireLocked(r *readable) *source {
	key := sourceKey(r)
	if s := h.sources[key]; s != nil {
		s.holders++
		return s
	}
	ports, _ := r.bound()
	s := &source{readings: h, readPorts: ports, key: key, name: r.name, kind: r.affordance.Kind,
		alive: r.affordance.Alive, created: time.Now(), holders: 1}
	h.sources[key] = s
	if ports.witness != nil {
		if witness, err := ports.witness.bound(); err == nil && witness.listen != nil {
			s.vouching, s.vouchListen = h.acquireLocked(ports.witness), &listener{heard: s.hearWitness, link: s.witnessLink}
			if last := s.vouching.listenTo(s.vouchListen); last != nil {
				s.hearWitness(last)
			}
		}
	}
	if ports.ask != nil {
		ports.ask.hold()
	}
	var ctx context.Context
	ctx, s.cancel = context.WithCancel(h.life)
	if ports.listen != nil && !h.ended {
		h.work.Go(func() { s.follow(ctx) })
	}
	return s
}

func (h *readings) release(s *source) {
	h.mu.Lock()
	s.holders--
	last := s.holders == 0
	if last {
		delete(h.sources, s.key)
	}
	h.mu.Unlock()
	if !last {
		return
	}
	s.cancel()
	if s.ask != nil {
		s.ask.drop()
	}
	if s.vouching != nil {
		s.vouching.unlisten(s.vouchListen)
		h.release(s.vouching)
	}
}

// wait ends background work, once life has ended.
func (h *readings) wait() {
	h.mu.Lock()
	h.ended = true
	h.mu.Unlock()
	h.work.Wait()
}

func (h *readings) newSample(p *port, message wot.Message) *sample {
	if message.At.IsZero() {
		message.At = time.Now()
	}
	return &sample{message: message, form: p.form, wall: message.At.Round(0).Add(h.wallOffset())}
}

// follow keeps the subscription up. This is the one place that subscribes again.
func (s *source) follow(ctx context.Context) {
	s.listen.hold()
	defer s.listen.drop()
	var backoff wot.Backoff
	for {
		started := time.Now()
		err := s.listen.endpoint.(wot.Watcher).Watch(ctx, s)
		if ctx.Err() != nil {
			return
		}
		trouble := "the subscription ended"
		if err != nil {
			trouble = err.Error()
		}
		s.mu.Lock()
		wasUp := s.up
		if s.up, s.trouble = false, trouble; wasUp {
			s.voidLocked("its link was lost: " + trouble)
		}
		listeners := s.listeners
		s.mu.Unlock()
		if wasUp {
			tellLink(listeners, false)
			s.logger.Warn("lost a subscription", "name", s.name, "error", trouble)
		}
		if wasUp && time.Since(started) > time.Second {
			backoff.Reset()
		}
		if !backoff.Wait(ctx, nil) {
			return
		}
	}
}

// Up is part of [wot.Sink].
func (s *source) Up() {
	s.mu.Lock()
	s.up, s.trouble, s.link = true, "", s.link+1
	listeners := s.listeners
	s.mu.Unlock()
	tellLink(listeners, true)
}

// Deliver is part of [wot.Sink].
func (s *source) Deliver(message wot.Message) {
	latest := s.newSample(s.listen, message)
	s.mu.Lock()
	if message.Replayed && s.denied {
		latest.void = "it was replayed while its tw:alive said that the device is down"
	}
	if message.Replayed && s.outranksLocked(latest) {
		latest.void = "it is a replay of an older value than the last"
	}
	latest.link, s.last = s.link, latest
	listeners := s.listeners
	s.mu.Unlock()
	for _, l := range listeners {
		if l.heard != nil {
			l.heard(latest)
		}
	}
	tellChanged(listeners)
}

// outranksLocked reports whether we have had a value with a later time than replay's.
func (s *source) outranksLocked(replay *sample) bool {
	if s.last == nil || replay.decode().stamp.IsZero() {
		return false
	}
	if _, dated := s.last.decode().born(); dated && s.last.stamp.After(s.newest) {
		s.newest = s.last.stamp
	}
	return replay.stamp.Before(s.newest)
}

func tellLink(listeners []*listener, up bool) {
	for _, l := range listeners {
		if l.link != nil {
			l.link(up)
		}
	}
	tellChanged(listeners)
}

func tellChanged(listeners []*listener) {
	for _, l := range listeners {
		if l.changed != nil {
			l.changed()
		}
	}
}

func (s *source) voidLocked(why string) {
	if s.last != nil && s.last.void == "" {
		s.last.void = why
	}
}

// listenTo adds a listener, and returns the last sample unless that is void.
func (s *source) listenTo(l *listener) *sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(slices.Clip(s.listeners), l)
	if s.last == nil || s.last.void != "" {
		return nil
	}
	return s.last
}

func (s *source) unlisten(l *listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = slices.DeleteFunc(slices.Clone(s.listeners), func(other *listener) bool { return other == l })
}

// poll asks the device, unless a poll that began at or after notBefore is still on
// its way. The result is closed when the source has the answer, or has none.
func (s *source) poll(notBefore time.Time, timeout time.Duration) <-chan struct{} {
	s.readings.mu.Lock()
	defer s.readings.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.polling; p != nil && !p.started.Before(notBefore) && !chans.Closed(p.done) {
		return p.done
	}
	p := &poll{started: time.Now(), link: s.link, done: make(chan struct{})}
	if s.polling = p; s.ended {
		close(p.done)
		return p.done
	}
	s.work.Go(func() {
		ctx, cancel := context.WithTimeout(s.life, timeout)
		defer cancel()
		answer, err := s.read(ctx, s.ask, nil)
		s.store(answer, err, p)
	})
	return p.done
}

// read asks a device. The answer is dated from the question, since the device may
// have measured at any time after that.
func (h *readings) read(ctx context.Context, p *port, variables map[string]any) (*sample, error) {
	p.hold()
	defer p.drop()
	asked := time.Now()
	message, err := p.endpoint.(wot.Reader).Read(ctx, variables)
	if message.At.IsZero() || asked.Before(message.At) {
		message.At = asked
	}
	return h.newSample(p, message), err
}

func (s *source) store(answer *sample, err error, p *poll) {
	s.mu.Lock()
	switch {
	case s.last != nil && s.last.message.At.After(p.started): // We have newer news.
	case err != nil:
		s.trouble = err.Error()
		s.voidLocked("it could not be read: " + s.trouble)
	default:
		answer.link, s.last = p.link, answer
	}
	listeners := s.listeners
	close(p.done)
	s.mu.Unlock()
	tellChanged(listeners)
}

func (h *readings) status() []ReadingStatus {
	h.mu.Lock()
	sources := slices.Collect(maps.Values(h.sources))
	h.mu.Unlock()
	list, now := []ReadingStatus{}, time.Now()
	for _, s := range sources {
		if s.kind != wot.Property || cmp.Or(s.listen, s.ask).form.Affordance.Image {
			continue
		}
		reading := s.current(now).Reading
		if !fits(reading.Value, maxName) {
			reading.Value = nil
		}
		list = append(list, ReadingStatus{s.name, reading})
	}
	slices.SortFunc(list, func(a, b ReadingStatus) int { return cmp.Compare(a.Name, b.Name) })
	return list
}

func (s *source) isUp() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.up
}
