package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"thingward/wot"
)

// Read reads a property. variables is a JSON object of URI variables, or empty.
func (c *Client) Read(ctx context.Context, target string, variables []byte) (reading Reading, err error) {
	document, err := c.ReadDocument(ctx, target, variables)
	if err == nil {
		err = decode(bytes.NewReader(document), &reading)
	}
	return reading, err
}

// ReadAs reads a property's value into a type that fits it.
func ReadAs[T any](ctx context.Context, c *Client, target string) (T, error) {
	reading, err := fetch[struct{ Value T }](ctx, c, request{method: http.MethodGet, path: pathOf(target, "properties")})
	return reading.Value, err
}

// ReadDocument gives the [Reading] as the daemon's JSON, which spares a camera frame
// being decoded only to be encoded again.
func (c *Client) ReadDocument(ctx context.Context, target string, variables []byte) ([]byte, error) {
	query, err := queryOf(variables)
	if err != nil {
		return nil, err
	}
	response, err := c.send(ctx, request{method: http.MethodGet, path: pathOf(target, "properties") + "?" + query.Encode()})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var document bytes.Buffer
	document.Grow(int(min(max(response.ContentLength, 0), 2*wot.MaxPayload)) + bytes.MinRead)
	if _, err := document.ReadFrom(response.Body); err != nil {
		return nil, fmt.Errorf("the daemon's answer cannot be read: %w", err)
	}
	return bytes.TrimSpace(document.Bytes()), nil
}

func queryOf(variables []byte) (url.Values, error) {
	query := url.Values{}
	if len(variables) == 0 {
		return query, nil
	}
	value, err := wot.ParseJSON(variables)
	members, isObject := value.(map[string]any)
	if !isObject {
		return nil, errors.Join(errors.New("URI variables must be a JSON object"), err)
	}
	for name, member := range members {
		text, isText := member.(string)
		if !isText {
			text = string(wot.AppendJSON(nil, member))
		}
		query.Set(name, text)
	}
	return query, nil
}
