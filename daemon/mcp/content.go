package mcp

import (
	"encoding/json/jsontext"

	"thingward/safety"
	"thingward/safety/tools"
	"thingward/safety/tools/rawjson"
	"thingward/wot"
)

// toolResult gives summary both as structured content and as text, for clients
// that show a model only one of them.
func toolResult(summary object, images tools.Gallery, isError bool) []byte {
	structured := wot.AppendJSON(make([]byte, 0, 128), summary)
	b := append(make([]byte, 0, 2*len(structured)+len(structured)/4+96), `{"content":[{"type":"text","text":`...)
	b, _ = jsontext.AppendQuote(b, structured) // What we encoded is sound UTF-8.
	b = append(b, '}')
	for _, image := range images {
		b = wot.AppendJSON(append(b, ','), object{"type": "image", "mimeType": image.MediaType, "data": image.Data})
	}
	b = rawjson.AppendMember(append(b, ']'), `"structuredContent"`, structured)
	if isError {
		b = append(b, `,"isError":true`...)
	}
	return append(b, '}')
}

// callResult tells what came of a call to t, which may be nil.
func callResult(t *tools.Tool, result safety.Result) []byte {
	var images tools.Gallery
	summary := tools.DescribeResult(result, &images)
	tools.Put(summary, "id", result.ID)
	if result.Running && t != nil && t.Verb == tools.Invoke {
		summary["advice"] = "It has begun, and has not ended. Follow it with " + tools.Name(t.Affordance, tools.Status) + "."
	}
	return toolResult(summary, images, !result.Outcome.Done())
}

func taskResult(task safety.Task) []byte {
	var images tools.Gallery
	summary := object{"id": task.ID, "state": string(task.State)}
	tools.Put(summary, "detail", task.Detail)
	tools.Put(summary, "output", images.Take(task.Output))
	tools.Put(summary, "progress", images.Take(task.Progress))
	return toolResult(summary, images, false)
}
