{{- define "machineRole"}}
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: ec2.amazonaws.com}
            Action: ["sts:AssumeRole"]
      {{- with .Policies}}
      ManagedPolicyArns:
        {{- range .}}
        - "{{.}}"
        {{- end}}
      {{- end}}
      Policies:
        - PolicyName: jobflow
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              {{- /* Listing has no prefix condition: under one, S3 answers 403 for a missing key. */}}
              {{- range .Grants}}
              - Effect: Allow
                Action: ["s3:ListBucket", "s3:GetObject"
                  {{- if .Write}}, "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload", "s3:ListMultipartUploadParts", "s3:ListBucketMultipartUploads"{{end}}]
                Resource:
                  - Fn::Sub: "arn:${AWS::Partition}:s3:::{{.Bucket}}"
                  - Fn::Sub: {{quote (print "arn:${AWS::Partition}:s3:::" .Objects)}}
              {{- end}}
{{- end}}

{{- define "workerRole"}}
  WorkerRole:
    {{- template "machineRole" .}}
              - Effect: Allow
                Action: ["sqs:CreateQueue", "sqs:GetQueueUrl", "sqs:SendMessage", "sqs:ReceiveMessage", "sqs:DeleteMessage"]
                Resource:
                  - Fn::Sub: "arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:{{.Root.QueuePrefix}}*"
              - Effect: Allow
                Action: ["sqs:DeleteQueue"]
                Resource:
                  - Fn::Sub: "arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:{{.Root.ResultQueuePrefix}}*"
              # These cannot be narrowed to a resource.
              - Effect: Allow
                Action: ["sqs:ListQueues", "autoscaling:DescribeAutoScalingGroups", "autoscaling:DescribeScalingActivities"]
                Resource: ["*"]
              # A detached run may have steps on any of the root's fleets.
              - Effect: Allow
                Action: ["autoscaling:SetDesiredCapacity"]
                Resource:
                  - Fn::Sub: "arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/{{.Root.QueuePrefix}}*"
              - Effect: Allow
                Action: ["autoscaling:TerminateInstanceInAutoScalingGroup"]
                Resource:
                  - Fn::Sub: "arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/{{.Group}}"
              {{- with .Secrets}}
              - Effect: Allow
                Action: ["ssm:GetParameter"]
                Resource:
                  {{- range .}}
                  - Fn::Sub: "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/{{$.Name}}/{{.}}"
                  {{- end}}
              {{- end}}
              {{- if .WithEMR}}
              - Effect: Allow
                Action: ["elasticmapreduce:RunJobFlow", "elasticmapreduce:ListClusters"]
                Resource: ["*"]
              - Effect: Allow
                Action: ["elasticmapreduce:AddTags"]
                Resource: ["*"]
                Condition:
                  "Null": {"aws:RequestTag/jobflow:run": "false"}
              - Effect: Allow
                Action:
                  - elasticmapreduce:DescribeCluster
                  - elasticmapreduce:AddJobFlowSteps
                  - elasticmapreduce:ListSteps
                  - elasticmapreduce:CancelSteps
                  - elasticmapreduce:TerminateJobFlows
                Resource: ["*"]
                Condition:
                  "Null": {"aws:ResourceTag/jobflow:run": "false"}
              - Effect: Allow
                Action: ["iam:PassRole"]
                Resource:
                  - Fn::GetAtt: [EMRServiceRole, Arn]
                  - Fn::GetAtt: [EMRInstanceRole, Arn]
              - Effect: Allow
                Action: ["iam:CreateServiceLinkedRole"]
                Resource:
                  - Fn::Sub: "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/elasticmapreduce.amazonaws.com*/AWSServiceRoleForEMRCleanup*"
              {{- end}}
  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles: [{Ref: WorkerRole}]
{{- end}}

{{- define "emrRoles"}}
  EMRInstanceRole:
    {{- template "machineRole" .}}
  EMRProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      # EMR takes one name for a role and its profile.
      InstanceProfileName: {Ref: EMRInstanceRole}
      Roles: [{Ref: EMRInstanceRole}]
  EMRServiceRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: elasticmapreduce.amazonaws.com}
            Action: ["sts:AssumeRole"]
      ManagedPolicyArns:
        - Fn::Sub: "arn:${AWS::Partition}:iam::aws:policy/service-role/AmazonEMRServicePolicy_v2"
      Policies:
        # The managed policy passes only EMR_EC2_DefaultRole, and uses only networks that are tagged for it.
        - PolicyName: jobflow
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["iam:PassRole"]
                Resource:
                  - Fn::GetAtt: [EMRInstanceRole, Arn]
              - Effect: Allow
                Action: ["ec2:RunInstances", "ec2:CreateFleet", "ec2:CreateNetworkInterface"]
                Resource:
                  - Fn::Sub: "arn:${AWS::Partition}:ec2:${AWS::Region}:*:subnet/*"
                  - Fn::Sub: "arn:${AWS::Partition}:ec2:${AWS::Region}:*:security-group/*"
              - Effect: Allow
                Action: ["ec2:CreateSecurityGroup"]
                Resource:
                  - Fn::Sub: "arn:${AWS::Partition}:ec2:${AWS::Region}:*:vpc/{{or .VPC "*"}}"
{{- end}}
