AWSTemplateFormatVersion: "2010-09-09"
Description: "jobflow: the fleet {{.Fleet}} of {{.Root}}"

Parameters:
  Design:
    Type: String
    Description: What jobflow made this template from. Change it only through jobflow infra up.
    Default: {{quote .Encoded}}

Resources:
{{- if .OwnBucket}}
  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BucketName: "{{.Bucket}}"
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      OwnershipControls:
        Rules: [{ObjectOwnership: BucketOwnerEnforced}]
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      LifecycleConfiguration:
        Rules:
          - Id: scratch
            Status: Enabled
            Prefix: "{{.ScratchKey}}/"
            ExpirationInDays: {{.KeepDays}}
          # A finished task's output is a pending upload until its job commits.
          - Id: abandoned-uploads
            Status: Enabled
            AbortIncompleteMultipartUpload: {DaysAfterInitiation: {{.KeepDays}}}
  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: {Ref: Bucket}
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: ["s3:*"]
            Resource:
              - Fn::Sub: "arn:${AWS::Partition}:s3:::{{.Bucket}}"
              - Fn::Sub: "arn:${AWS::Partition}:s3:::{{.Bucket}}/*"
            Condition:
              Bool: {"aws:SecureTransport": "false"}
{{- end}}
{{- range $resource, $name := .OwnQueues}}
  {{$resource}}:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: "{{$name}}"
      MessageRetentionPeriod: 1209600
{{- end}}
{{- template "fleet" .}}
{{- template "workerRole" .}}
{{- if .WithEMR}}{{template "emrRoles" .}}{{end}}

Outputs:
  Root:
    Value: "{{.Root}}"
  Design:
    Value: {Ref: Design}
{{- if .WithEMR}}
  EMRServiceRole:
    Value: {Ref: EMRServiceRole}
  EMRInstanceRole:
    Value: {Ref: EMRProfile}
  {{- with .Subnets}}
  EMRSubnet:
    Value: {{index . 0}}
  {{- end}}
{{- end}}
