package rosbridge

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"thingward/ros2/msg"
	"thingward/wot"
)

// publisher sends to a topic, which it keeps advertised while it is held.
type publisher struct {
	endpoint
	key     linkKey
	message shape
}

func newPublisher(e endpoint, types *msg.Registry) (wot.Sender, error) {
	t, err := types.Message(e.typeName)
	return &publisher{e, linkKey{e.server, e.name, e.typeName}, newShape(e.typeName, t)}, unlessUnknown(err)
}

func (p *publisher) Hold() (release func()) { return p.binding.hold(p.key) }

func (p *publisher) Prepare(args any) (wot.Command, error) {
	message, err := p.message.outgoing(args)
	if err != nil {
		return nil, err
	}
	request := encode(object{"op": "publish", "topic": p.name, "msg": message})
	return func(ctx context.Context, order wot.Order) (wot.Reply, error) {
		return wot.Reply{}, p.publish(ctx, request, order.Stop)
	}, nil
}

func (p *publisher) publish(ctx context.Context, request []byte, stop bool) error {
	l, held := p.binding.links.Get(p.key)
	if !held {
		return notSent(errors.New("the topic is not advertised"))
	}
	a, err := l.connected(ctx)
	if err != nil {
		return notSent(err)
	}
	if !time.Now().Before(a.matchedAt) {
		return l.publish(ctx, a, request)
	}
	// A stop cannot wait for subscribers to match, nor be lost for want of them, so it goes twice.
	if stop {
		if err := l.publish(ctx, a, request); err != nil {
			return err
		}
	}
	if err = await(ctx, a.socket, time.After(time.Until(a.matchedAt))); err != nil {
		err = notSent(fmt.Errorf("subscribers may not have found the new publisher yet: %w", err))
	} else {
		err = l.publish(ctx, a, request)
	}
	if stop && err != nil {
		return fmt.Errorf("the stop went out too early to rely on, and its repeat did not (%s)", err.Error())
	}
	return err
}

// The bridge does not mark a latched message, so all that comes within replayTime of subscribing may be one,
// and so may the first message, for longer.
const (
	replayTime      = time.Second
	firstReplayTime = 3 * time.Second
)

var pictureTypes = regexp.MustCompile(`^sensor_msgs/(msg/)?(Compressed)?Image$`)

// subscriber follows a topic.
type subscriber struct {
	endpoint
	message shape
	picture bool
	request []byte
}

func newSubscriber(e endpoint, types *msg.Registry, a *wot.Affordance) (wot.Watcher, error) {
	if a.Alive != nil && a.Alive.Witness == nil {
		return nil, errors.New("rosbridge does not say whether a publisher lives, so tw:alive must name a heartbeat")
	}
	if a.Image && !pictureTypes.MatchString(e.typeName) {
		return nil, errors.New("a picture needs the type sensor_msgs/msg/Image or CompressedImage")
	}
	s := &subscriber{endpoint: e, picture: a.Image}
	request := object{"op": "subscribe", "topic": e.name}
	if e.typeName != "" {
		t, err := types.Message(e.typeName)
		if err = unlessUnknown(err); err != nil {
			return nil, err
		}
		s.message, request["type"] = newShape(e.typeName, t), e.typeName
	}
	s.request = encode(request)
	return s, nil
}

func (s *subscriber) Watch(ctx context.Context, sink wot.Sink) error {
	up := make(chan struct{})
	var subscribed time.Time // set before up closes
	suspect := firstReplayTime
	conn, err := dial(ctx, s.server, func(f *frame) error {
		if f.op != "publish" {
			return nil
		}
		<-up
		now := time.Now()
		sink.Deliver(wot.Message{
			Decode: func() (any, error) { return s.decode(f) },
			At:     now, Replayed: now.Sub(subscribed) < suspect,
		})
		suspect = replayTime
		return nil
	})
	if err != nil {
		return err
	}
	defer conn.close()
	if err = conn.write(ctx, s.request); err == nil {
		sink.Up()
	}
	subscribed = time.Now()
	close(up)
	return await[any](ctx, conn, nil)
}

func (s *subscriber) decode(f *frame) (any, error) {
	if err := f.parse(); err != nil {
		return nil, err
	}
	value, err := s.message.incoming(f.members["msg"])
	if err != nil || !s.picture {
		return value, err
	}
	mediaType, data, err := msg.Picture(s.typeName, value)
	if err != nil {
		return nil, err
	}
	return wot.Blob{MediaType: mediaType, Data: data}, nil
}
