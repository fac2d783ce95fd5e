package ros2

import (
	"errors"
	"os"
	"testing"

	"thingward/ros2/msg"
	"thingward/ros2/rtps"
)

func TestWideTextGoesToCycloneOnlyWhereItsLayoutIsKnown(t *testing.T) {
	t.Setenv("ROS_DISTRO", "")
	for _, c := range []struct {
		release, name   string
		vendor          rtps.Vendor
		hashed, refused bool
	}{
		{"", "Outer", rtps.VendorCyclone, true, true},
		{"lyrical", "Wide", rtps.VendorCyclone, true, true},
		{"kilted", "Outer", rtps.VendorCyclone, true, false},
		{"", "Outer", rtps.VendorCyclone, false, false}, // Humble
		{"lyrical", "Outer", rtps.VendorFastDDS, true, false},
		{"lyrical", "Narrow", rtps.VendorCyclone, true, false},
	} {
		folder := t.TempDir()
		for name, text := range map[string]string{"Wide": "wstring label", "Narrow": "string label", "Outer": "Wide[] all\nfloat64 speed"} {
			must(0, os.MkdirAll(folder+"/lab/msg", 0o755))
			must(0, os.WriteFile(folder+"/lab/msg/"+name+".msg", []byte(text), 0o644))
		}
		config := endpointConfig("rt/t", must(msg.NewRegistryFor(c.release, folder).Message("lab/"+c.name)), QoS{})
		peer := rtps.Endpoint{Vendor: c.vendor, Type: config.Type}
		if c.hashed {
			peer.UserData = config.UserData
		}
		if err := config.Accept(&peer); errors.Is(err, ErrTypeMismatch) != c.refused {
			t.Errorf("%+v gave %v", c, err)
		}
	}
}
