package client

import "context"

func (c *Client) grow(context.Context, string, int) (bool, error) { return false, nil }
