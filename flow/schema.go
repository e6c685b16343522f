package flow

import "encoding/json"

// schema is the part of JSON Schema, draft 7, that describes a flow file.
type schema struct {
	Draft       string            `json:"$schema,omitempty"`
	Ref         string            `json:"$ref,omitempty"`
	Title       string            `json:"title,omitempty"`
	Description string            `json:"description,omitempty"`
	Type        []string          `json:"type,omitempty"`
	Enum        []string          `json:"enum,omitempty"`
	Pattern     string            `json:"pattern,omitempty"`
	Minimum     *int              `json:"minimum,omitempty"`
	Above       *int              `json:"exclusiveMinimum,omitempty"`
	Maximum     *int              `json:"maximum,omitempty"`
	Items       *schema           `json:"items,omitempty"`
	Required    []string          `json:"required,omitempty"`
	Properties  map[string]schema `json:"properties,omitempty"`
	Patterns    map[string]schema `json:"patternProperties,omitempty"`
	Names       *schema           `json:"propertyNames,omitempty"`
	Additional  *schema           `json:"additionalProperties,omitempty"`
	AnyOf       []schema          `json:"anyOf,omitempty"`
	Definitions map[string]schema `json:"definitions,omitempty"`
	// never makes this the schema false, which nothing matches.
	never bool
}

func (s schema) MarshalJSON() ([]byte, error) {
	if s.never {
		return []byte("false"), nil
	}
	type keywords schema
	return json.Marshal(keywords(s))
}

// Schema returns a JSON Schema of the flow file, for editors.
func Schema() ([]byte, error) {
	step, _ := stepShapes()
	root := flowShape().schema
	root.Draft, root.Title = "http://json-schema.org/draft-07/schema#", "jobflow flow file"
	root.Definitions = map[string]schema{"step": step.schema}
	data, err := json.MarshalIndent(root, "", "  ")
	return append(data, '\n'), err
}
