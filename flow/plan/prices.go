package plan

import "math"

// AWS's list prices in US dollars per request: S3 Standard and SQS standard queues. Deletes on S3 are free.
const (
	pricesAsOf = "us-east-1, January 2027"

	s3WritePrice = 0.005 / 1000
	s3ReadPrice  = 0.0004 / 1000
	sqsPrice     = 0.40 / 1_000_000
)

// Estimate is the requests that a run on a fleet makes, those of its workers included.
type Estimate struct {
	// Work follows from what the run does, and PerMinute is added for each minute that it lasts.
	Work      Requests `json:"work"`
	PerMinute Requests `json:"per_minute"`
	// Assumptions says what stands in for what is not known.
	Assumptions []string `json:"assumptions"`
	// Prices gives the region and date of the prices.
	Prices string `json:"prices"`
}

// Requests counts requests by how they are billed.
type Requests struct {
	// S3Writes counts PUT, POST and LIST requests, and S3Reads GET and HEAD.
	S3Writes  float64 `json:"s3_writes"`
	S3Reads   float64 `json:"s3_reads"`
	S3Deletes float64 `json:"s3_deletes"`
	SQS       float64 `json:"sqs"`
	Total     float64 `json:"total"`
	Dollars   float64 `json:"dollars"`
}

func (r *Requests) add(times float64, more Requests) {
	r.S3Writes += times * more.S3Writes
	r.S3Reads += times * more.S3Reads
	r.S3Deletes += times * more.S3Deletes
	r.SQS += times * more.SQS
}

// priced returns whole numbers of requests, with their total and price.
func (r Requests) priced() Requests {
	r = Requests{S3Writes: math.Round(r.S3Writes), S3Reads: math.Round(r.S3Reads), S3Deletes: math.Round(r.S3Deletes), SQS: math.Round(r.SQS)}
	r.Total = r.S3Writes + r.S3Reads + r.S3Deletes + r.SQS
	r.Dollars = math.Round((r.S3Writes*s3WritePrice+r.S3Reads*s3ReadPrice+r.SQS*sqsPrice)*1e7) / 1e7
	return r
}
