package daemon

import (
	"context"
	"errors"
	"time"

	"thingward/drivers/coap"
	"thingward/drivers/gpio"
	"thingward/drivers/mqtt"
	"thingward/drivers/ros2"
	"thingward/drivers/ros2/starter"
	"thingward/wot"
)

// Access is what it takes to reach a device, beside its address.
type Access = wot.Access

// DescribeCoAP returns a starter TD for the device at an address.
func DescribeCoAP(ctx context.Context, address string) ([]byte, error) {
	return coap.Describe(ctx, address)
}

// DescribeMQTT listens to a broker, and returns a starter TD for what it heard.
func DescribeMQTT(ctx context.Context, address string, access Access, listenFor time.Duration) ([]byte, error) {
	return mqtt.Describe(ctx, address, access, listenFor)
}

// A ROS2Robot is a live ROS 2 graph, from which starter files can be written.
type ROS2Robot = starter.Robot

// FindROS2 joins a domain for a moment, and commands nothing. An empty domain
// means ROS_DOMAIN_ID.
func FindROS2(ctx context.Context, name, domain string, settings wot.ROS2) (*ROS2Robot, error) {
	graph, types, err := ros2.Graph(ctx, domain, settings)
	if err != nil {
		return nil, err
	}
	if len(graph.Topics)+len(graph.Services)+len(graph.Actions) == 0 {
		return nil, errors.New("no ROS 2 node was found: check the robot's ROS_DOMAIN_ID and discovery range, or name its host with --peer")
	}
	robot, binding := &ROS2Robot{Name: name, Domain: domain, Graph: graph, Types: types}, ros2.New()
	robot.AskJoints(ctx, binding, settings)
	return robot, binding.Close()
}

// GPIO discovery, for commands. It needs no daemon, and claims no line.
var (
	GPIOLines    = gpio.Lines
	DescribeGPIO = gpio.Describe
)
