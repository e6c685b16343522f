{{- define "fleet"}}
  Firewall:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: jobflow workers, which accept no inbound traffic
      {{- with .VPC}}
      VpcId: {{.}}
      {{- end}}
  Machine:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateData:
        ImageId: "{{.ImageID}}"
        InstanceType: {{index .InstanceTypes 0}}
        IamInstanceProfile:
          Arn: {"Fn::GetAtt": [WorkerProfile, Arn]}
        SecurityGroupIds: [{"Fn::GetAtt": [Firewall, GroupId]}]
        InstanceInitiatedShutdownBehavior: terminate
        MetadataOptions: {HttpEndpoint: enabled, HttpTokens: required}
        BlockDeviceMappings:
          - DeviceName: /dev/xvda
            Ebs: {VolumeType: gp3, VolumeSize: {{.Disk}}, Encrypted: true, DeleteOnTermination: true}
        UserData:
          Fn::Base64: |
            {{.Script}}
  # A DesiredCapacity here would be applied again by every update.
  Group:
    Type: AWS::AutoScaling::AutoScalingGroup
    Properties:
      AutoScalingGroupName: "{{.Group}}"
      MinSize: "0"
      MaxSize: "{{.MaxWorkers}}"
      # Only a machine knows whether it is busy, so the group never picks one to end.
      NewInstancesProtectedFromScaleIn: true
      {{- with .Subnets}}
      VPCZoneIdentifier:
        {{- range .}}
        - {{.}}
        {{- end}}
      {{- else}}
      AvailabilityZones: {"Fn::GetAZs": ""}
      {{- end}}
      MixedInstancesPolicy:
        InstancesDistribution:
          OnDemandPercentageAboveBaseCapacity: {{if .UseSpot}}0{{else}}100{{end}}
          SpotAllocationStrategy: price-capacity-optimized
        LaunchTemplate:
          LaunchTemplateSpecification:
            LaunchTemplateId: {Ref: Machine}
            Version: {"Fn::GetAtt": [Machine, LatestVersionNumber]}
          Overrides:
            {{- range .InstanceTypes}}
            - InstanceType: {{.}}
            {{- end}}
      # A leaving machine gets time to look for a run that was submitted meanwhile.
      LifecycleHookSpecificationList:
        - LifecycleHookName: leaving
          LifecycleTransition: autoscaling:EC2_INSTANCE_TERMINATING
          HeartbeatTimeout: {{.HoldForSeconds}}
          DefaultResult: CONTINUE
      MetricsCollection:
        - {Granularity: 1Minute, Metrics: [GroupDesiredCapacity]}
      Tags:
        - {Key: Name, Value: "{{.Group}}", PropagateAtLaunch: true}
  # A machine that cannot reach AWS cannot lower the capacity, and would be replaced for ever.
  GiveUp:
    Type: AWS::AutoScaling::ScalingPolicy
    Properties:
      AutoScalingGroupName: {Ref: Group}
      PolicyType: SimpleScaling
      AdjustmentType: ExactCapacity
      ScalingAdjustment: 0
  NoWorkerAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The group has wanted machines for half an hour, and no worker has polled.
      AlarmActions: [{Ref: GiveUp}]
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      EvaluationPeriods: 6
      TreatMissingData: notBreaching
      Metrics:
        - Id: stuck
          Expression: IF(desired > 0 AND (FILL(idle, 0) + FILL(busy, 0)) == 0, 1, 0)
        - Id: desired
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Minimum
            Metric:
              Namespace: AWS/AutoScaling
              MetricName: GroupDesiredCapacity
              Dimensions: [{Name: AutoScalingGroupName, Value: {Ref: Group}}]
        - Id: idle
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Sum
            Metric:
              Namespace: AWS/SQS
              MetricName: NumberOfEmptyReceives
              Dimensions: [{Name: QueueName, Value: "{{.Root.DetachedQueue .Fleet}}"}]
        - Id: busy
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Sum
            Metric:
              Namespace: AWS/SQS
              MetricName: NumberOfMessagesReceived
              Dimensions: [{Name: QueueName, Value: "{{.Root.DetachedQueue .Fleet}}"}]
{{- end}}
