package ros2

import (
	"context"
	"errors"
	"sync"
	"time"

	ros "thingward/ros2"
	"thingward/ros2/msg"
	"thingward/ros2/rtps"
	"thingward/wot"
)

// parallelLearners bounds how many types are asked for at once.
const parallelLearners = 8

// emptyGraphPatience is how long a first topic may take to show.
const emptyGraphPatience = 3 * time.Second

// Graph joins a domain for a moment, and returns what is live there with a
// registry of its types. An empty domain means ROS_DOMAIN_ID. Message types that
// have no definition here are asked of the nodes; any that stay unknown are
// still listed, and the registry's error names them.
func Graph(ctx context.Context, domain string, settings wot.ROS2) (ros.Graph, *msg.Registry, error) {
	key, err := networkOf(domain, settings)
	if err != nil {
		return ros.Graph{}, nil, err
	}
	n := &network{listen: rtps.ListenUDP, key: key}
	defer n.Close()
	node, err := n.join()
	// Silence is not yet absence: a busy robot answers late, and our first announcement may be lost.
	for began := time.Now(); err == nil; {
		if err = node.Settle(ctx); len(node.Graph().Topics) > 0 || time.Since(began) > emptyGraphPatience {
			break
		}
	}
	if err != nil {
		return ros.Graph{}, nil, err
	}
	graph, types := node.Graph(), newRegistry(settings)
	var learners sync.WaitGroup
	slots, asked := make(chan struct{}, parallelLearners), map[string]bool{}
	for _, topic := range graph.Topics {
		if _, err := types.Message(topic.Type); errors.Is(err, msg.ErrNotFound) && !asked[topic.Type] {
			asked[topic.Type] = true
			slots <- struct{}{}
			learners.Go(func() {
				_ = node.Learn(ctx, types, topic.Type) // The registry says what is still missing.
				<-slots
			})
		}
	}
	learners.Wait()
	return graph, types, ctx.Err()
}
