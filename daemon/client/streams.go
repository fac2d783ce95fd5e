package client

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"

	"thingward/daemon/api"
)

var errEnded = errors.New("the daemon ended the stream: it is shutting down, or the grant has gone")

// events calls handle for each server-sent event. It always ends in an error.
func (c *Client) events(ctx context.Context, path string, handle func(name string, data []byte) error) error {
	response, err := c.send(ctx, request{method: http.MethodGet, path: path, header: map[string]string{"Accept": api.EventStream}})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return readEvents(ctx, response.Body, handle)
}

func readEvents(ctx context.Context, stream io.Reader, handle func(name string, data []byte) error) error {
	lines := bufio.NewReader(stream)
	for name := ""; ; {
		line, err := lines.ReadBytes('\n')
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			return errEnded
		}
		switch field, value, _ := bytes.Cut(bytes.TrimSpace(line), []byte(": ")); string(field) {
		case "event":
			name = string(value)
		case "data":
			if err := handle(name, value); err != nil {
				return err
			}
		}
	}
}

// Watch follows an event, or else a property, until ctx ends or deliver fails.
// dropped is how many readings were missed just before this one.
func (c *Client) Watch(ctx context.Context, target string, deliver func(reading Reading, dropped int) error) error {
	dropped := 0
	return c.events(ctx, pathOf(target, "events"), func(name string, data []byte) (err error) {
		if name == api.DroppedEvent {
			dropped, err = strconv.Atoi(string(data))
			return err
		}
		var reading Reading
		if err := decode(bytes.NewReader(data), &reading); err != nil {
			return err
		}
		defer func() { dropped = 0 }()
		return deliver(reading, dropped)
	})
}

// AwaitTask reports a long action's progress, and returns how it ended.
func (c *Client) AwaitTask(ctx context.Context, target, id string, progress func(Task)) (task Task, err error) {
	err = c.events(ctx, taskPath(target, id), func(_ string, data []byte) error {
		task = Task{}
		if err := decode(bytes.NewReader(data), &task); err != nil {
			return err
		}
		if task.State != Running {
			return io.EOF
		}
		progress(task)
		return nil
	})
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return task, err
}
