{{- define "networkTags"}}
      Tags:
        - {Key: Name, Value: "{{.Group}}"}
        {{- if .WithEMR}}
        - {Key: for-use-with-amazon-emr-managed-policies, Value: "true"}
        {{- end}}
{{- end}}

{{- define "network"}}
  # Public subnets cost nothing while the fleet is empty, unlike a NAT gateway.
  Network:
    Type: AWS::EC2::VPC
    Properties:
      CidrBlock: 10.77.0.0/16
      EnableDnsHostnames: true
      EnableDnsSupport: true
      {{- template "networkTags" .}}
  Gateway:
    Type: AWS::EC2::InternetGateway
  GatewayAttachment:
    Type: AWS::EC2::VPCGatewayAttachment
    Properties:
      VpcId: {Ref: Network}
      InternetGatewayId: {Ref: Gateway}
  Routes:
    Type: AWS::EC2::RouteTable
    Properties:
      VpcId: {Ref: Network}
  RouteOut:
    Type: AWS::EC2::Route
    DependsOn: GatewayAttachment
    Properties:
      RouteTableId: {Ref: Routes}
      DestinationCidrBlock: 0.0.0.0/0
      GatewayId: {Ref: Gateway}
  {{- /* Some regions give an account only two zones. */}}
  {{- range $zone := 2}}
  Subnet{{$zone}}:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: {Ref: Network}
      CidrBlock: 10.77.{{if $zone}}128{{else}}0{{end}}.0/17
      AvailabilityZone:
        Fn::Select: [{{$zone}}, {"Fn::GetAZs": ""}]
      MapPublicIpOnLaunch: true
      {{- template "networkTags" $}}
  Subnet{{$zone}}Routes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties:
      SubnetId: {Ref: Subnet{{$zone}}}
      RouteTableId: {Ref: Routes}
  {{- end}}
{{- end}}
