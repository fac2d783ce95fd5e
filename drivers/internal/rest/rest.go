// Package rest holds what HTTP and CoAP share: both turn each operation on a form
// into a request with a method.
package rest

import (
	"fmt"

	"thingward/wot"
)

// Choose gives the one of a form's endpoints that serves op.
func Choose(form *wot.Form, op wot.Op, reader wot.Reader, watcher wot.Watcher, sender wot.Sender) (wot.Endpoint, error) {
	switch op {
	case wot.OpRead:
		return reader, nil
	case wot.OpObserve, wot.OpSubscribe:
		return watcher, nil
	case wot.OpWrite, wot.OpInvoke:
		return sender, form.CheckContent()
	}
	return nil, fmt.Errorf("%s is not an operation by itself", op)
}

// CheckNoBody refuses a body for a method that has none. Devices ignore such a body,
// so what ran would not be what was checked.
func CheckNoBody(method string, body any) error {
	if members, isObject := body.(map[string]any); !isObject || len(members) > 0 {
		return fmt.Errorf("a %s request has no body: declare the input as uriVariables", method)
	}
	return nil
}
